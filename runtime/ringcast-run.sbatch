#!/usr/bin/env bash
# Runs ringcast-run with one rank for each GPU, and passes its arguments on:
#   sbatch --nodes 2 runtime/ringcast-run.sbatch measure -o measurements.csv
# Options given to sbatch override these.
#SBATCH --job-name=ringcast-run
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=00:20:00
set -euo pipefail

# Ranks see all of their node's GPUs, or NCCL could not use NVLink between them.
exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --distribution=block --gpu-bind=none \
  --kill-on-bad-exit=1 "${RINGCAST_RUN:-ringcast-run}" "$@"
