# shellcheck shell=bash
# Set-up that the other scripts share. They source this from the top of the repository.

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
    local package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
        return
    fi
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    # One unreachable source fails the update, though the others may have all that we need.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# shellcheck disable=SC2034
build_packages=(
    binutils libc6-dev make ninja-build pkg-config protobuf-c-compiler python3-dev python3-venv
    libprotobuf-c-dev libzmq3-dev libsodium-dev liblmdb-dev libopenblas-dev libglib2.0-dev
    libjansson-dev libisal-dev libzip-dev zlib1g-dev libsnappy-dev libcsv-dev libsleef-dev
    libfarmhash-dev libpcre2-dev libdlpack-dev libmicrohttpd-dev libcmocka-dev
)

# make_venv FOLDER REQUIREMENTS: a Python environment that holds what the file lists.
make_venv() {
    cmp -s "$2" "$1/requirements.txt" && return
    install_packages python3-venv
    python3 -m venv "$1"
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$2" >&2
    cp "$2" "$1/requirements.txt"
}

# The build that the tests run: with AddressSanitizer and UBSan, and quick to compile.
sanitized=build/asan
configure_sanitized() {
    cmake -S . -B "$sanitized" -G Ninja -DVARHOLD_TESTS=ON -DVARHOLD_SANITIZE=ON \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-g1 "$@" >/dev/null
}

# Runs Python on that build. The interpreter needs the sanitizer loaded first, and leaks by design.
# $interpreter names another Python, and $preload one more library.
sanitized_python() {
    LD_PRELOAD="$(cc -print-file-name=libasan.so) ${preload-}" ASAN_OPTIONS=detect_leaks=0 \
        PYTHONPATH=$PWD/$sanitized/python "${interpreter-build/venv/bin/python}" "$@"
}

fail() {
    echo "$0: $*" >&2
    exit 1
}
