#!/bin/sh
# Usage: pipeline.sh FILE. Counts a file's words in three stages: split, count each part, merge.
# Workers must share this directory. All stages are submitted at once, so they run on if this script is stopped.
set -eu
[ $# -eq 1 ] || { echo "usage: pipeline.sh FILE" >&2; exit 2; }

split=$(xce submit --quiet --name split -- \
  sh -c 'mkdir -p parts && split --number=l/4 --numeric-suffixes --suffix-length=1 -- "$1" parts/' sh "$1")

count=$(xce submit --quiet --name count --after-ok "$split" --array 0-3 --output 'parts/{task}.log' -- \
  sh -c 'cd parts && tr -s "[:space:]" "\n" < $XCE_TASK_INDEX | grep . | sort | uniq -c > $XCE_TASK_INDEX.counts')

merge=$(xce submit --quiet --name merge --after-ok "$count" -- \
  sh -c 'awk "$1" parts/*.counts | sort -k1,1nr -k2 > words.txt' sh '{ n[$2] += $1 } END { for (w in n) print n[w], w }')

# When a stage fails, the later ones are cancelled. Mend the cause and `xce retry` that stage: they come back with it.
xce wait "$split" "$count" "$merge"
