#!/bin/sh
# Snakemake takes one program here, with no arguments of its own.
exec xce slurm scancel "$@"
