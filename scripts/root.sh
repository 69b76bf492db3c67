# shellcheck shell=bash
# A minimal Debian to try things in as a new user would. It needs root, for debootstrap and chroot.

# make_root FOLDER: Debian 12 with only its essential packages and apt.
make_root() {
    install_packages debootstrap debian-archive-keyring
    debootstrap --variant=minbase bookworm "$1" >/dev/null
    cp /etc/hosts "$1/etc/hosts"
    # This machine may reach its registries through an authority of its own.
    cp /etc/ssl/certs/ca-certificates.crt "$1/etc/host-certificates.crt"
    printf '[global]\ncert = /etc/host-certificates.crt\n' >"$1/etc/pip.conf"
}

# in_root FOLDER COMMAND...: with a bare environment. Its mounts and processes end with it.
in_root() {
    # shellcheck disable=SC2016
    unshare --mount --pid --fork --kill-child bash -ec '
        mount --rbind "$0" "$0"
        mount -t proc proc "$0/proc"
        mount --rbind /dev "$0/dev"
        chroot "$0" env -i HOME=/root LANG=C.UTF-8 \
            PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"' "$@"
}

# add_toolchain FOLDER: gives it the compiler and CMake, which Debian 12 has in older versions.
add_toolchain() {
    install -D -t "$1/toolchain/scripts" scripts/{install-toolchain,setup.sh}
    cp "$(command -v micromamba || fail "it needs micromamba")" "$1/usr/local/bin"
    in_root "$1" env MAMBA_SSL_VERIFY=/etc/host-certificates.crt /toolchain/scripts/install-toolchain
}
