# shellcheck shell=bash
serve a:7070 b:7070
cc -shared -fPIC -I"$SOURCE/include" examples/plugin/plugin.c -o libmine.so
