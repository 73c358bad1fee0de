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
trap 'jobs -p | xargs -r kill' EXIT

dask scheduler --host "$(hostname)" --port "$port" --dashboard-address 127.0.0.1:0 "${secure[@]}" &
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" \
  dask worker "$scheduler" --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "${SLURM_MEM_PER_NODE}MiB" \
  --no-dashboard --dashboard-address 127.0.0.1:0 --preload labelweave.tasks.preload "${secure[@]}" &

labelweave "$@" --cluster "$scheduler" --tls "$tls"
