#!/bin/sh
# Snakemake gives up on the whole workflow if this fails, so through an outage a job counts as running.
state=$(xce slurm sacct --noheader --parsable2 --allocations --format State --jobs "$1") || state=RUNNING
case $state in
  COMPLETED) echo success ;;
  PENDING | RUNNING) echo running ;;
  *) echo failed ;;
esac
