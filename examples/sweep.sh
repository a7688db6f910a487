#!/bin/sh
# A parameter sweep: one task for each pair of values, four at a time. Prints the trials, best first.
set -eu

# Stands in for your program: gradient descent on (x - 3)^2, which prints its loss and its parameters.
trial='BEGIN {
  split(ENVIRON["XCE_TASK_LINE"], given, " "); rate = given[1]; steps = given[2]
  for (i = 0; i < steps; i++) x -= rate * 2 * (x - 3)
  printf "%.6f rate=%s steps=%s\n", (x - 3) ^ 2, rate, steps
}'

grid() {
  for rate in 0.01 0.1 0.3; do
    for steps in 2 5; do echo "$rate $steps"; done
  done
}

id=$(grid | xce submit --quiet --name sweep --each-line - --max-running 4 \
  --memory 256M --time-limit 10m --retries 1 -- awk "$trial")

# If some fail, this stops here: `xce tasks ID --state failed` lists them, and `xce retry ID` reruns only those.
xce wait "$id" >&2
xce logs --quiet "$id" | LC_ALL=C sort -n
