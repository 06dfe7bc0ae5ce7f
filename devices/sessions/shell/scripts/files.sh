# Looking at files. Lists of paths come on stdin, each ended by a NUL.

export LC_ALL=C TZ=UTC0

# For each folder that is there: `/` and letters for readable, writable and own; its path; then the names in it.
contents() {
    for folder; do
        [ -d "$folder" ] || continue
        rights=/
        if [ -r "$folder" ] && [ -x "$folder" ]; then rights=${rights}r; fi
        if [ -w "$folder" ] && [ -x "$folder" ]; then rights=${rights}w; fi
        if [ -O "$folder" ]; then rights=${rights}o; fi
        list "$rights" "$folder"
        for pattern in '*' '.[!.]*' '..?*'; do
            for path in "${folder%/}"/$pattern; do
                # A pattern that matches nothing stands for itself.
                if [ "$path" != "${folder%/}/$pattern" ] || [ -e "$path" ] || [ -L "$path" ]; then
                    list "${path##*/}"
                fi
            done
        done
    done
}

# Prints the time, and for each path a line of blocks, their size, hard links, mode, size, mtime, user, group, disk,
# inode and change time, then the path. -L follows links.
describe() {
    date +%s
    if stat -c %s / >/dev/null 2>&1; then
        xargs -0 -r stat $1 -c "$mark %b %B %h %A %s %Y %u %g %d %i %Z %z
%n"
    else # OpenWrt and Buildroot leave stat out
        xargs -0 -r sh -fc '
            mark=$0 follow=$1 status=0
            shift
            for path; do
                line=$(ls -ldnis $follow "$path") || { status=1; continue; }
                set -- $line
                disk=-
                case $3 in d*) disk=$(df -P "$path") ;; esac
                time=$(date -r "$path" +%s 2>/dev/null) || time=0
                printf "%s\n" "$mark $2 1024 $4 $3 ${7%,} $time $5 $6 ${disk##*[ %]} $1" "$path"
            done
            exit $status' "$mark" "$1"
    fi
}

# As `describe`, but a path with nothing there is no failure. Any other complaint is.
describe_existing() {
    { complaints=$(describe "$1" 2>&1 >&4) || true; } 4>&1
    complaints=$(put "$complaints" | grep -E ': (Permission|Input/|I/O|Value|File ?name|Too many|Stale|Tra)') ||
        return 0
    fail "$complaints"
}

link_targets() {
    for path; do
        put "$mark "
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

# BusyBox's head and tail count in 32 bits, and so do some shells. So these two take a place in a file as $2 blocks of
# 64 KiB and $3 bytes.
read_from() {
    { dd bs=65536 skip="$2" count=0 2>/dev/null && dd bs=1 skip="$3" count=0 2>/dev/null && cat; } <"$1"
}

# The length is $4 blocks and $5 bytes.
read_part() {
    {
        { [ "$2" = 0 ] || dd bs=65536 skip="$2" count=0; } && { [ "$3" = 0 ] || dd bs=1 skip="$3" count=0; } &&
            { [ "$4" = 0 ] || dd bs=65536 count="$4"; } && { [ "$5" = 0 ] || dd bs="$5" count=1; }
    } <"$1" 2>/dev/null
}

# Prints up to $1 bytes of each further path, and then why it cannot be read, if so. The mark follows both.
read_whole() {
    most=$1
    shift
    for path; do
        { complaint=$(head -c "$most" "$path" 2>&1 >&4) || complaint=${complaint:-failed}; } 4>&1
        put "$mark:$complaint$mark:"
    done
}
