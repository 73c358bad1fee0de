#!/bin/bash
# One labelweave job on a Dask cluster that lasts as long as the allocation. With labelweave on PATH:
#   ./make-certificate.sh tls
#   sbatch slurm.sbatch evaluate data.csv --labels tags --out report
#SBATCH --job-name=labelweave
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=02:00:00
set -euo pipefail

tls=${LABELWEAVE_TLS:-$PWD/tls}
secure=(--tls-ca-file "$tls/ca.pem" --tls-cert "$tls/cert.pem" --tls-key "$tls/key.pem")
# Jobs that share a node need ports of their own.
port=$((20000 + SLURM_JOB_ID % 10000))
scheduler=tls://$(hostname):$port
# SQLite is not safe on a shared file system, so the record of the run stays on this node and ends with the
# job. To keep it, set PREFECT_API_URL or a PostgreSQL LABELWEAVE_DATABASE_URL. Checkpoints stay in the home.
scratch=$(mktemp -d -p "${SLURM_TMPDIR:-/tmp}")
export LABELWEAVE_DATABASE_URL=${LABELWEAVE_DATABASE_URL:-sqlite:///$scratch/prefect.db}
trap 'rm -rf "$scratch"; jobs -p | xargs -r kill' EXIT
# Dask says much, and reports its own end as errors. The job's output is easier to read without that.
log=slurm-$SLURM_JOB_ID-dask.out

# The memory manager would drop a worker's copy of the data between two stages.
DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START=False \
  dask scheduler --host "$(hostname)" --port "$port" --dashboard-address 127.0.0.1:0 "${secure[@]}" &>> "$log" &
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" \
  dask worker "$scheduler" --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "${SLURM_MEM_PER_NODE}MiB" \
  --no-dashboard --dashboard-address 127.0.0.1:0 --preload labelweave.tasks.preload "${secure[@]}" &>> "$log" &

labelweave "$@" --cluster "$scheduler" --tls "$tls"
