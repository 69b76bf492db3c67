#!/usr/bin/env bash
# Trains the Fashion-MNIST example on 2 servers and 2 workers. From the top of the source:
#     sbatch packaging/slurm/train.sbatch
# Submitting it again resumes. The stores are on the servers' own disks, so either pin the nodes
# with --nodelist, or rely on the checkpoints, which fill an empty store.
#SBATCH --job-name=varhold
#SBATCH --nodes=4
#SBATCH --ntasks=4
#SBATCH --time=10
set -euo pipefail

data=${DATA:-/usr/share/datasets/fashion-mnist}
store=${STORE:-/var/tmp/$USER/varhold-fashion}

srun --kill-on-bad-exit varhold join --ps 2 --data "$store" -- \
    varhold train examples/fashion/model.meta \
    --feed images="$data/train-images-idx3-ubyte.gz" \
    --feed labels="$data/train-labels-idx1-ubyte.gz" \
    --batch 128 --epochs 2 --target train --fetch loss --checkpoint checkpoints/fashion
