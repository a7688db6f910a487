# For Snakemake 7: snakemake --profile examples/snakemake/profile. Workers need Snakemake and the working directory.
cluster: >-
  xce submit --quiet --retry-for 10m --name {name} --cpus {threads}
  --memory {resources.mem_mb}M --time-limit {resources.runtime}m --gpus {resources.gpus}
cluster-status: status.sh
cluster-cancel: cancel.sh
jobs: 100
# xce enforces the first two, so raise them in a rule that needs more. The runtime is in minutes.
default-resources: [mem_mb=1000, runtime=1440, gpus=0]
