# shellcheck shell=bash
# What the other files here may call.

# serve HOST:PORT...: starts a server at each, with an empty store.
serve() {
    local address
    for address in "$@"; do
        read -r _ < <(exec varhold ps --data "$HOME/.servers/$address" --listen "$address")
    done
}

# Installs the build where this shell finds it, as /usr/local would be found.
install_varhold() {
    local library
    cmake --install "$VARHOLD_BUILD" --prefix "$HOME/.local" >/dev/null
    library=$(echo "$HOME"/.local/lib*)
    export CMAKE_PREFIX_PATH=$HOME/.local PKG_CONFIG_PATH=$library/pkgconfig LD_LIBRARY_PATH=$library
}
