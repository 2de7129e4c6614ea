#!/usr/bin/env bats
# sbxrun fetch, outside a jail and inside one.
# bats file_tags=host-only

load helpers
load mock

setup() {
	mock_setup
	BASE=https://a.test:$HTTPS/v1
	GRANT=("${MAP[@]}" --allow-fetch "$BASE")
}

fetch() {
	"$SBXRUN" fetch --report "$REPORT" "${GRANT[@]}" "$@"
}

@test "it prints a granted URL, from any folder and inside a jail, which gets no socket" {
	cd /
	run -0 fetch "$BASE/hello?q=1"
	assert_equal "$output" hello
	assert_seen 1 "request GET a.test:$HTTPS /v1/hello?q=1"
	cd "$TASK"
	run -6 jail "${GRANT[@]}" --quiet -c 'sbxrun fetch "$1"; curl -s "$1"' -- "$BASE/hello"
	assert_equal "$output" hello
	assert_seen 2 connection
}

@test "a URL that only looks granted gives no connection" {
	local url
	for url in "$BASE-admin/hello" "$BASE/../hello" "$BASE/%2e%2E/hello" "http://a.test:$HTTPS/v1" \
		"https://a.test:$OTHER/v1" "https://b.test:$HTTPS/v1" "https://a.test:$HTTPS@b.test:$HTTPS/v1" \
		"https://127.0.0.1:$HTTPS/v1" file:///etc/passwd $"$BASE/"$'\r\nX: y'; do
		run -125 fetch "$url"
	done
	run -125 fetch "$BASE-admin"
	assert_equal "$output" "sbxrun: $BASE-admin is denied: --allow-fetch $BASE-admin allows it"
	assert_denied fetch "$BASE-admin"
	run -125 jail "${NET[@]}" -- sbxrun fetch "$BASE/hello"
	assert_contains "$output" "--allow-fetch $BASE/hello"
	assert_seen 0 connection
	fetch "https://A.TEST.:$HTTPS/v1/hello"
}

@test "each redirect is checked again, and their number is capped" {
	run -0 fetch "$BASE/?to=hello"
	assert_equal "$output" hello
	run -125 fetch "$BASE/?to=http://b.test:$OTHER/hello"
	run -125 fetch "$BASE/?to=/hello"
	assert_seen 0 "connection OTHER"
	assert_seen 4 request
	run -0 fetch --allow-fetch "http://b.test:$OTHER" "$BASE/?to=http://b.test:$OTHER/hello"
	run -124 fetch --set fetch.redirects=2 "$BASE/?to="
	assert_contains "$output" "fetch.redirects of 2"
}

@test "size and time are capped, and a slow reader gets all of a large body" {
	mkdir -p "$MOCK/www/v1"
	head -c 8M /dev/urandom >"$MOCK/www/v1/big"
	fetch "$BASE/big" | { sleep 0.3; cmp - "$MOCK/www/v1/big"; }
	run -124 bash -c '"$@" >body' - "$SBXRUN" fetch "${GRANT[@]}" --set fetch.size=1M "$BASE/big"
	assert_equal "$(stat -c %s body)" 1048576
	run -124 fetch --set fetch.time=200ms "$BASE/hang"
	assert_denied fetch "$BASE/hang" "fetch.time of 200ms"
}

@test "a server's error, and a certificate that is not trusted, give 1" {
	run -1 fetch "$BASE/missing"
	assert_contains "$output" "the server answered 404"
	SSL_CERT_FILE='' run -1 fetch "$BASE/hello"
	assert_contains "$output" certificate
}

@test "the log has each hop and no query, and in a box a fetch is a call" {
	fetch --box b "$BASE/?to=hello&token=sesame"
	assert_equal "$(jq -r 'select(.event == "fetch").detail' "$BOXES/b/audit.log" | xargs)" "$BASE/ $BASE/hello"
	run ! grep sesame "$BOXES/b/audit.log"
	assert_equal "$(box_field .usage.calls)" 1
}

@test "junk on the gate's ports is refused, and it goes on" {
	run -0 jail "${GRANT[@]}" -c 'for junk in "\n" "\0\n" "http://\n" "$(printf %020000d 0)"; do
		(exec 3<>/dev/tcp/127.0.0.54/61081; printf "$junk" >&3; cat <&3) &>/dev/null; done
		sbxrun fetch "$1"' -- "$BASE/hello"
	assert_equal "$output" hello
}
