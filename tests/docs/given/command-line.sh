# shellcheck shell=bash
serve a:7070
export VARHOLD_CLUSTER=a:7070
echo 'import varhold; varhold.connect().close()' >train.py
printf '1\n2\n' >ids.csv
varhold put hidden/kernel weights.npy
varhold put old/kernel weights.npy
python3 -c 'import numpy, varhold
varhold.connect().create("w", numpy.load("weights.npy"), optimizer=varhold.Adam(), partitions=2)'
