#!/bin/bash
# Starts one of the recipe's scripts in the background, so that it outlasts a lost connection.
#   folder       for its output and its failures. It is in memory, since a snapshot keeps a deleted file's blocks.
#   sudoers      the file for sudo's settings, which is there while the script runs
#   path, text   where the script is to lie, and what it holds
#   user         who runs it
#   interpreter  the program that runs it, with its options
#   exports      the shell commands that set its variables, secrets among them
#   watcher      the text of watch.sh, or nothing if the script is not for bash
#   end          the word that follows the last of the output, with the exit code
: "${folder:?}" "${path:?}" "${text?}" "${user:?}" "${interpreter:?}" "${exports:?}" "${watcher?}" "${end:?}"
: "${sudoers:?}"
set -e
umask 022

mkdir -p "${path%/*}"
rm -f "$path"
printf %s "$text" >"$path"
chmod 755 "$path"

rm -rf "$folder"
mkdir -m 700 "$folder"
printf %s "$exports" >"$folder/exports"
printf %s "$watcher" >"$folder/watch.sh"
touch "$folder/output" "$folder/failures"
chown -R "$user" "$folder"

# While the script runs, sudo keeps apt from asking, and does not log its command lines, which may hold a secret.
if [ -d "${sudoers%/*}" ]; then
    printf 'Defaults %s\n' 'env_keep += "DEBIAN_FRONTEND"' '!syslog' '!logfile' | install -m 440 /dev/stdin "$sudoers"
fi
# The journal adds the sender's command line to any message, so it stays in memory from here on. Amazon Linux 2's cannot.
journalctl --relinquish-var 2>/dev/null || :

# The login shell has read its profile before it gets to this.
printf -v launch '. %q; rm %q; ' "$folder/exports" "$folder/exports"
if [ -n "$watcher" ]; then
    launch+=$(printf 'export BASH_ENV=%q; ' "$folder/watch.sh")
fi
launch+=exec$(printf ' %q' "${interpreter[@]}" "$path")

# The output goes through a pipe of the user's, since `>/dev/stderr` would empty a file. A daemon may keep that pipe
# open, so the end is marked in it.
# shellcheck disable=SC2016
setsid bash -c '
    echo $$ >"$1/group"
    {
        chown "$2" /dev/stdout
        su -l -s /bin/bash -c "$3" "$2"
        code=$?
        rm -f "$5"
        echo "$4 $code"
    } 2>&1 | cat >>"$1/output"
' - "$folder" "$user" "$launch" "$end" "$sudoers" </dev/null >/dev/null 2>&1 &
until [ -s "$folder/group" ]; do sleep 0.01; done
