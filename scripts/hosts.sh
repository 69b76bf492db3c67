# shellcheck shell=bash
# Several hosts on one machine, for a script that has namespaces of its own, and $scratch.
# Each has its own network, name and /var/tmp. All else is shared, as home folders often are.
# shellcheck disable=SC2154

make_network() {
    ip link set lo up
    ip link add switch type bridge
    ip address add 10.77.0.254/24 dev switch
    ip link set switch up
    hostname hub
    mount -t tmpfs run /run
    printf '127.0.0.1 localhost\n10.77.0.254 hub\n' >"$scratch/hosts"
    mount --bind "$scratch/hosts" /etc/hosts
    echo 'hosts: files' >"$scratch/nsswitch.conf"
    mount --bind "$scratch/nsswitch.conf" /etc/nsswitch.conf

    # A program and not a function, so that mpirun can use it in place of ssh.
    cat >"$scratch/on" <<END
#!/bin/sh
host=\$1
shift
exec nsenter --net=/run/\$host.net --uts=/run/\$host.uts --mount=/run/\$host.mnt --wd="\$PWD" "\$@"
END
    chmod +x "$scratch/on"
}

# on HOST COMMAND...
on() {
    "$scratch/on" "$@"
}

# add_host NAME NUMBER: at 10.77.0.NUMBER, also called NAME.varhold. It keeps an earlier one's disk.
add_host() {
    local kind others
    mkdir -p "$scratch/disks/$1"
    unshare --net --uts --mount sleep infinity &
    wait_until has_its_namespaces $!
    for kind in net uts mnt; do
        ln -sfn "/proc/$!/ns/$kind" "/run/$1.$kind"
    done
    ip link add "port$2" master switch up type veth peer name eth0 netns $!
    on "$1" hostname "$1"
    on "$1" mount --bind "$scratch/disks/$1" /var/tmp
    on "$1" ip link set lo up
    on "$1" ip address add "10.77.0.$2/24" dev eth0
    on "$1" ip link set eth0 up
    others=$(grep -v " $1\$" /etc/hosts)
    printf '%s\n10.77.0.%s %s.varhold %s\n' "$others" "$2" "$1" "$1" >/etc/hosts
}

has_its_namespaces() {
    [[ $(<"/proc/$1/comm") == sleep ]]
}

# lose_host NAME NUMBER: as in a power cut, its peers hear nothing.
lose_host() {
    local process network
    network=$(readlink "$(readlink "/run/$1.net")")
    ip link delete "port$2"
    for process in /proc/[0-9]*; do
        if [[ $(readlink "$process/ns/net") == "$network" ]]; then
            kill -KILL "${process#/proc/}" 2>/dev/null || true
        fi
    done
}

# wait_until COMMAND...: for up to five minutes.
wait_until() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}
