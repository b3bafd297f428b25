#!/usr/bin/env bash
# Trains over as many Slurm jobs as it takes:
#
#   sbatch train.sbatch DIR --config run.toml
#
# DIR is the run's directory, and the rest goes to `espalier train`. Set the sizes below for your cluster.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Five minutes before the time limit the ranks get SIGUSR1, save and stop. After that, or after a failure,
# the job queues itself again, unless this many jobs in a row have saved nothing.
most_fruitless=3

set -u
dir=${1:?give the directory of the run}
shift

newest() { find "$dir/checkpoints" -name 'step-*.safetensors' 2>/dev/null | sort | tail -n 1; }

before=$(newest)
srun --mpi=pmix --kill-on-bad-exit=1 "${ESPALIER:-espalier}" train --out "$dir" "$@"
status=$?

# Finished, bad input, or too large for memory: another job would end in the same way.
case $status in 0 | 2 | 3) exit $status ;; esac

tally=$dir/fruitless-$SLURM_JOB_ID
mkdir -p "$dir"
if [[ $(newest) == "$before" ]]; then echo >>"$tally"; else : >"$tally"; fi
if (($(wc -l <"$tally") >= most_fruitless)); then
  echo "giving up: $most_fruitless jobs in a row have saved no checkpoint" >&2
  exit $status
fi
scontrol requeue "$SLURM_JOB_ID"
