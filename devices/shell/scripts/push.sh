# Staging and committing a push. $stage is the staging folder, and $client stands for this daemon.

# Prints `busy` if another process uses the staging folder. The daemon runs one push to it at a time,
# so a process of its own was left by a lost link.
enter() {
    mkdir -p "${stage%/*}/"
    [ -d "$stage" ] || mkdir -p -m 700 "$stage"
    if [ -k "${stage%/*}/" ] && { [ -L "$stage" ] || [ ! -O "$stage" ]; }; then
        fail "$stage belongs to another user: Permission denied"
    fi
    if ! { true >"$own"; } 2>/dev/null && [ ! -e "$stage" ]; then # its last user has just removed it
        echo busy
        return
    fi
    true >"$own"
    for other in "$stage"/busy.*; do
        [ "$other" != "$own" ] || continue
        if lives "$other"; then
            case $other in "$stage/busy.$client."*) kill -KILL "$pid" || true ;; esac
            rm -f "$own"
            echo busy
            return
        fi
        rm -f "$other"
    done
    { mkdir -p "$state/staging" && ln -sfn "$stage" "$note"; } 2>/dev/null || true
}

leave() {
    rm -f "$own"
    if rmdir "$stage"; then rm -f "$note"; fi
} 2>/dev/null

clear_stage() {
    for path in "$stage"/*; do
        if [ "$path" != "$own" ]; then list "$path"; fi
    done | xargs -0 -r rm -f
}

# Runs a program that writes stdin into the staging folder, and prints the last of its complaints.
receive() {
    (cd "$stage" && sign "busy.$client" && echo "$mark" >&3 && exec "$@") 2>&1 | tail -n 3
} 3>&1

changeable() {
    for folder; do
        [ -w "$folder" ] && [ -x "$folder" ] || [ -O "$folder" ] || fail "$folder: Permission denied"
    done
}

# A plain mv onto a link to a folder would move the file into that folder.
put() {
    if [ -d "$2" ]; then
        if mv -fT "$stage/$1" "$2" 2>/dev/null; then return; fi
        rm -f "$2"
    fi
    mv -f "$stage/$1" "$2"
}

# FAT and some shares refuse these three. The content still counts, so they only print what was refused.
put_link() {
    rm -f "$stage/link"
    if ln -s -- "$1" "$stage/link" 2>/dev/null; then put link "$2"; else echo symlinks; fi
}

set_mode() {
    xargs -0 chmod "$1" 2>/dev/null || echo modes
}

set_time() {
    xargs -0 touch -c -t "$1" 2>/dev/null || echo mtimes
}

# A sync that takes no paths writes out everything.
flush() {
    sync "$@" 2>/dev/null || sync
}

identify $$
own=$stage/busy.$client.$identity
