# shellcheck shell=bash
serve a:7070 b:7070
install_varhold
# shellcheck disable=SC2046
cc -shared -fPIC examples/plugin/plugin.c $(pkg-config --cflags --libs varhold-graph) -o libmine.so
