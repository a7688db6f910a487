#!/bin/bash
# What slurm-differential.test.ts runs on Slurm and on xce. Each `## title` begins a section, and they are compared.
export SBATCH_PARTITION=main SLURM_PARTITION=main SALLOC_PARTITION=main LC_ALL=C
exec 2>/dev/null </dev/null

section() { echo "## $*"; }
code() { "$@" >/dev/null; echo "$? from $*"; }
submit() { sbatch --parsable --mem=100 -w w1 "$@"; }
# Slurm's accounting lags. A job's end can reach it seconds before its start, and until then it is named `allocation`.
settled() {
  for _ in $(seq 600); do
    [ "$(sacct -nP -o JobName,State -j "$1" | grep -v '^allocation|' | grep -c "|$2")" -ge "$3" ] && return
    sleep 0.2
  done
}

cat >job.sh <<'JOB'
#!/bin/bash
#SBATCH --job-name="first job" -n2 # a comment
#SBATCH --cpus-per-t 2 --time=1:01 --out=%x-%j-%u-%a.out --error %3j.err
 #SBATCH --hold
echo "arguments: $*"
echo problem >&2
env | grep -E '^SLURMD?_' | sed "s|$PWD|HERE|" | sort >variables
srun -n1 env | grep -E '^SLURMD?_' | sed "s|$PWD|HERE|" | sort >step-variables
srun -l sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID' | sort
echo input | srun cat
srun -o step-%J-%t.out echo to a file
for words in "sh -c 'exit \$((SLURM_PROCID + 3))'" "-n1 sh -c 'kill -9 \$\$'" missing '-n9 true' '-N2 true' '-n3 true'; do
  eval "srun $words" 2>/dev/null
  echo "$? from srun $words"
done
exit 5
#SBATCH --bad
JOB

section 'a script and its steps'
code sbatch --wait --mem=1g -w w1 job.sh one 'two words'
ls -- *.out *.err
# On a busy machine, Slurm's srun may wait for the step before it, and says so.
cat first*.out 001.err step-*.out | grep -vE '^srun: (Job 1 step creation temporarily disabled|Step created for job 1)'
known='CLUSTER_NAME|CPUS_|GTIDS|JOBID|JOB_(ACCOUNT|CPUS_PER_NODE|GID|ID|NAME|NODELIST|NUM_NODES|PARTITION|QOS|UID|USER)='
known+='|LOCALID|MEM_|NNODES|NODEID|NODELIST|NODENAME|NPROCS|NTASKS|PROCID|RESTART|ARRAY|SUBMIT_|TASKS_PER_NODE|TOPOLOGY_ADDR=|STEP_?ID|STEP_(N|T)'
section "a job's variables"
grep -E "^SLURMD?_($known)" variables
section "a step's variables"
grep -E "^SLURMD?_($known)" step-variables
section 'other variables'
grep -vE "^SLURMD?_($known)" variables | cut -d= -f1

section 'waiting jobs'
held=$(submit --hold -J held -t 2-3 -c 2 --comment 'a note' --wrap true)
after=$(submit -d "afterok:$held" -J after -t 30 --wrap true)
later=$(submit --begin 2099-01-02T03:04 -J 'a long name' -t 0 --wrap true)
array=$(sbatch --parsable --hold -J array -a 1-3,7%2 --mem-per-cpu=1536 --wrap true)
until [ "$(squeue -h -o %r | grep -c None)" = 0 ]; do sleep 0.2; done
squeue -S i
squeue -l -S i | tail -n +2
squeue -r -j "$array" -o '%i %F %K %m'
squeue -S -i -o '%.4i|%6j|%l|%L|%m|%c|%C|%D|%T|%r|%E|%k|%u|%U|%g|%a|%q|%N|%f|%W|%y'
squeue -j "$held,$later" -S i -O 'JobID:5,Name:.12,StateCompact:4,NumTasks,TimeLimit:12|,tres-per-node'
squeue -h -j "$later" -o %S
squeue -o %all | head -1
squeue -h --me -t PD -n held,after -p main -S j -o %j

section 'scontrol'
scontrol update "JobId=$held" TimeLimit=90 JobName=renamed Comment=new
scontrol -o show job "$held" | tr ' ' '\n' |
  grep -E '^(JobId|JobName|UserId|JobState|Reason|TimeLimit|RunTime|Partition|NumCPUs|NumTasks|CPUs/Task|MinMemoryNode|TRES|Comment|ExitCode|Restarts)='
scontrol show hostnames 'n[08-10],x,r[1-2]n[3,5]'
scontrol show hostlist a1,a2,a03,a04,b,a5
scontrol show hostlistsorted n10,n2,n1,n3
scontrol -o show node w1 | tr ' ' '\n' | grep -E '^(NodeName|CPUTot|CPUAlloc|RealMemory|State|Gres)='
scontrol -o show partition main | tr ' ' '\n' | grep -E '^(PartitionName|MaxTime|Nodes|State|TotalCPUs|TotalNodes)='
scontrol show config | grep -E '^(MinJobAge|ClusterName) '

section 'sinfo'
sinfo -p main
sinfo -p main -s
sinfo -p main -N -l | tail -n +2
sinfo -p main -o '%R %a %l %D %T %N %c %m %C %G %f %E'

section 'exit codes'
code sbatch --bad
code sbatch --mem=1.5G --wrap true
code sbatch -t soon --wrap true
code sbatch -p none --wrap true
code sbatch -a x --wrap true
code sbatch --mail-type=BAD --wrap true
code sbatch missing.sh
code squeue -j 9999
code squeue -j 9998,9999
code squeue -t bad
code sacct -j 9999
code sacct -o bad
code scancel 9999
code scancel -s USR1 1
code scancel
code scontrol show job 9999
code scontrol hold 9999
code scontrol show node none

section 'ended jobs'
scancel "$later" "$array"
scontrol release "$held"
settled "$held,$after" COMPLETED 4
settled 1.batch FAILED 1
sacct -X -j "1,$held,$after"
sacct -P -j "$held" -o JobID,JobName,State,ExitCode,NCPUS,NNodes,NodeList,Timelimit,ReqMem,User,Partition
sacct -X -j 1 -o 'jobid%-4,jobname%5,state%20,alloctres%40,timelimitraw'
squeue -t all -j "1,$held" -S i -o '%i %t %T %R'
sacct -P -j 9999 -o all | cut -d'|' -f1-107

section 'srun and salloc alone'
srun --mem=100 -w w1 -n2 -l sh -c 'echo $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_JOB_NODELIST' | sort
salloc --mem=100 -w w1 -n2 sh -c 'echo $SLURM_NTASKS $SLURM_TASKS_PER_NODE; srun printenv SLURM_PROCID | sort; exit 4'
echo $?

section 'an array'
code sbatch -W --mem=100 -a 1-5:2 -o 'task-%2a' --wrap 'env | grep ^SLURM_ARRAY_TASK | sort; exit $SLURM_ARRAY_TASK_ID'
ls task-*
cat task-03

cat >wide.sh <<'JOB'
#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 -c2 --mem=200 -o wide.out -e /dev/null
echo $SLURMD_NODENAME $HOSTNAME $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE $(scontrol show hostnames)
show='echo $SLURM_PROCID $SLURMD_NODENAME $SLURM_NODEID $SLURM_LOCALID $SLURM_NNODES $SLURM_STEP_NODELIST $SLURM_GTIDS'
for options in '' -n3 '-m cyclic' '-N1 -n1 -r1' '-N1 -n2 -x w1'; do srun $options sh -c "$show" | sort; done
printf '0,2 echo even %%t %%o\n* echo odd %%t\n' >programs
srun -l --multi-prog programs | sort
read -r line && echo "$line"
sinfo -p main -o '%T %D %C'
echo $SLURM_JOB_NODELIST >nodes
srun -N1 printenv SLURM_PROCID | sort >fewer
srun -n2 printf part >parts
JOB
section 'two nodes'
echo 'from a file' >input
code sbatch -W -i input wide.sh
cat wide.out

section 'a whole node'
whole=$(submit -W --exclusive -c2 -o whole -e /dev/null --wrap 'echo $SLURM_TASKS_PER_NODE
  for options in -n1 "-n1 -c3"; do srun $options printenv SLURM_CPUS_ON_NODE; done')
cat whole
salloc --exclusive --mem=100 -w w1 sh -c 'echo $SLURM_JOB_CPUS_PER_NODE $SLURM_TASKS_PER_NODE; srun -n4 echo task'
settled "$whole" COMPLETED 2
sacct -nPX -j "$whole" -s R -S now-1hour -E now -o AllocCPUS,State

section 'the nodes of a job'
cat nodes
section 'a step on fewer nodes'
cat fewer
section 'an unfinished line'
wc -l <parts
section 'uneven tasks'
sbatch -Q -W --mem=100 -N2 -n5 -o uneven --wrap 'echo $SLURM_TASKS_PER_NODE'
cat uneven
section 'steps in sacct'
sacct -nP -j 1 -o JobID
section 'a cancelled job in sacct'
settled "$later" CANCELLED 1
sacct -nPX -j "$later" -o State
section 'afterok on an unknown job'
code submit --hold -d afterok:9999 --wrap true
section 'too much memory'
code sbatch --mem=1T --wrap true
section 'a missing folder for the output'
code sbatch -W --mem=100 -o missing/out --wrap true
section 'a missing working directory'
code sbatch -W --mem=100 -D /missing -o /dev/null --wrap true
section 'DOS line ends'
printf '#!/bin/sh\r\ntrue\r\n' >dos.sh
code submit --hold dos.sh
