# shellcheck shell=bash disable=SC2034
# Sets $cache to anylock's folder in Go's os.UserCacheDir, where tests look for programs.
if [[ $(uname) == Darwin ]]; then
	cache=$HOME/Library/Caches/anylock
else
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/anylock
fi
