# shellcheck shell=bash
serve a:7070 b:7070 c:7070
varhold put w weights.npy --cluster a:7070,b:7070
