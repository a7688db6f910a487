#!/bin/sh
# Runs a PyTorch program on every worker of a job, with torchrun:
#
#   xce submit --nodes 2 --gpus 4 --env PER_NODE=4 train.sh allreduce.py
set -eu

# A worker's name is its host name, unless it was given another.
export MASTER_ADDR="${MASTER_ADDR:-${XCE_NODES%%,*}}"
# Two jobs that share their first worker must not share a port.
export MASTER_PORT="${MASTER_PORT:-$((20000 + ${XCE_JOB_ID%_*} % 10000))}"

# One torchrun on each worker. The single quotes leave the variables to the rank's own shell.
xce run --ranks-per-node 1 --stop-on-failure -- sh -c 'exec torchrun --nnodes "$XCE_RANKS" --node_rank "$XCE_RANK" \
  --nproc_per_node "${PER_NODE:-1}" --master_addr "$MASTER_ADDR" --master_port "$MASTER_PORT" "$@"' sh "$@"
