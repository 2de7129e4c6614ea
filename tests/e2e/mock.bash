# The mocks of mock.js, started once for a file: `load mock`. A test gets their ports as $HTTP,
# $HTTPS, $OTHER, $RAW and $PROXY, their CA as ca.pem, and in $NET the flags that lead a.test there.

setup_file() {
	export MOCK=$BATS_FILE_TMPDIR
	mkdir "$MOCK/www"
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
	openssl req -x509 "${key[@]}" -subj '/CN=Test CA' -keyout "$MOCK/ca.key" -out "$MOCK/ca.pem"
	openssl req -x509 "${key[@]}" -subj /CN=a.test -keyout "$MOCK/key.pem" -out "$MOCK/cert.pem" \
		-CA "$MOCK/ca.pem" -CAkey "$MOCK/ca.key" -addext basicConstraints=CA:FALSE \
		-addext subjectAltName='DNS:a.test,DNS:b.test,DNS:*.example.org'
	node "$BATS_TEST_DIRNAME/mock.js" "$MOCK" </dev/null >"$MOCK/log" 2>&1 3>&- &
	echo $! >"$MOCK/pid"
	wait_for_file "$MOCK/ports"
} 2>/dev/null

teardown_file() {
	kill "$(<"$MOCK/pid")"
}

# shellcheck disable=SC2034,SC2153
mock_setup() {
	common_setup
	# shellcheck disable=SC1091
	source "$MOCK/ports"
	: >"$MOCK/seen"
	cp "$MOCK/ca.pem" .
	export SSL_CERT_FILE=$MOCK/ca.pem
	unset {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY
	MAP=(--map-host a.test=127.0.0.1 --map-host b.test=127.0.0.1)
	NET=("${MAP[@]}" --allow-host "a.test:$HTTP" --allow-host "a.test:$HTTPS" --allow-host "a.test:$RAW")
}

setup() {
	mock_setup
}

# assert_seen COUNT PATTERN: so many of the mocks' events start with PATTERN.
assert_seen() {
	[ "$(grep -c "^$2" "$MOCK/seen")" = "$1" ] || fail "expected $1 of \"$2\" in:" "$(<"$MOCK/seen")"
}

# assert_denied KIND WHAT [HINT]
assert_denied() {
	assert_report "any(.denials[]; .kind == \"$1\" and (.what | contains(\"$2\")) and
		(.hint | contains(\"${3-}\")))"
}

# The gate of the sbxrun that start_jail started.
gate_pid() {
	pgrep -P "$PID" -x sbxrun-gate
}
