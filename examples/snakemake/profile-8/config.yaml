# For Snakemake 8 and later, with snakemake-executor-plugin-cluster-generic:
# snakemake --profile examples/snakemake/profile-8. Workers need Snakemake and the working directory.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  xce slurm sbatch --parsable --job-name {name} --output .snakemake/xce/%j.log --cpus-per-task {threads}
  --mem {resources.mem_mb} --time {resources.runtime} --gpus {resources.gpus}
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: cancel.sh
jobs: 100
# xce enforces the first two, so raise them in a rule that needs more. The runtime is in minutes.
default-resources: [mem_mb=1000, runtime=1440, gpus=0]
