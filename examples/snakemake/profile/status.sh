#!/bin/sh
# Snakemake gives up on the whole workflow if this fails, so it waits out a long outage.
set -eu
job=$(xce show --json --retry-for 1h "$1")
case $(printf %s "$job" | python3 -c 'import json, sys; print(json.load(sys.stdin)["state"])') in
  done) echo success ;;
  failed | cancelled) echo failed ;;
  pending | starting | running) echo running ;;
  *) exit 1 ;;
esac
