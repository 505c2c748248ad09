#!/usr/bin/env bash
# Tests the collector against Bluesky's own AppView. It needs micromamba and a C++ compiler, and keeps what it
# installs in the folder that it is given. The databases listen on 127.0.0.1 only.
set -euo pipefail
mkdir -p "${1:?Give a folder for the servers}"
export APPVIEW_FOLDER=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
python=$(command -v python)
export PATH=$APPVIEW_FOLDER/env/bin:$PATH

if [ ! -f "$APPVIEW_FOLDER/installed" ]; then
    micromamba create -q -y -p "$APPVIEW_FOLDER/env" -c conda-forge nodejs=22 postgresql redis-server
    # Later releases of its dependencies do not fit together.
    npm install --prefix "$APPVIEW_FOLDER" --ignore-scripts --before 2026-09-12 @atproto/dev-env@0.6.7
    npm_config_nodedir=$APPVIEW_FOLDER/env npm rebuild --prefix "$APPVIEW_FOLDER" better-sqlite3 --build-from-source
    touch "$APPVIEW_FOLDER/installed"
fi

free_port() { "$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }
data=$(mktemp -d)
as_owner=()
if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root
    chown nobody "$data"
    as_owner=(setpriv --reuid nobody --clear-groups)
fi
postgres_port=$(free_port)
redis_port=$(free_port)
redis-server --bind 127.0.0.1 --port "$redis_port" --save '' --dir "$data" >/dev/null &
trap 'kill $!; "${as_owner[@]}" pg_ctl -s -D "$data/pg" -m immediate stop; rm -rf "$data"' EXIT
"${as_owner[@]}" initdb -D "$data/pg" -U test -A trust -E UTF8 >/dev/null
"${as_owner[@]}" pg_ctl -s -w -D "$data/pg" -l "$data/log" -o "-h 127.0.0.1 -p $postgres_port -k $data -F" start

export DB_POSTGRES_URL=postgresql://test@127.0.0.1:$postgres_port/postgres REDIS_HOST=127.0.0.1:$redis_port
"$python" -m pytest tests/bluesky/real_appview.py
