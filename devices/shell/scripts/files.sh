# Looking at files. Lists of paths come on stdin, each ended by a NUL.

export LC_ALL=C TZ=UTC0

list() {
    printf '%s\0' "$@"
}

readable() {
    for folder; do
        [ -r "$folder" ] && [ -x "$folder" ] || fail "$folder: Permission denied"
    done
}

children() {
    for folder; do
        for path in "${folder%/}"/* "${folder%/}"/.[!.]* "${folder%/}"/..?*; do
            if [ -e "$path" ] || [ -L "$path" ]; then list "$path"; fi
        done
    done
}

# Prints the time, and for each path a line of mode, size, mtime, disk and stamp, then the path. -L follows links.
describe() {
    date +%s
    if stat -c %s / >/dev/null 2>&1; then
        xargs -0 -r stat $1 -c "$mark %A %s %Y %d %Z %i %z
%n"
    else # OpenWrt and Buildroot leave stat out
        xargs -0 -r sh -fc '
            mark=$0 follow=$1 status=0
            shift
            for path; do
                line=$(ls -ldn $follow "$path") || { status=1; continue; }
                set -- $line
                disk=-
                case $1 in d*) disk=$(df -P "$path") ;; esac
                time=$(date -r "$path" +%s 2>/dev/null) || time=0
                printf "%s\n" "$mark $1 ${5%,} $time ${disk##*[ %]}" "$path"
            done
            exit $status' "$mark" "$1"
    fi
}

link_targets() {
    for path; do
        printf '%s ' "$mark"
        readlink "$path" || echo
    done
}

# Prints the part of $1 that is not a folder yet, and the real path of the part that is.
nearest() {
    path=$1 rest=
    until [ -d "$path/" ]; do
        rest=${path##*/}/$rest
        path=${path%/*}
    done
    cd -P "$path/" 2>/dev/null || fail "$path: Permission denied"
    list "$rest" "$PWD"
}
