#!/usr/bin/env bats
# Services, with real clients. The mock answers "welcome" to the real key alone: see mock-service.js.
# bats file_tags=host-only

load helpers
load image
load mock

setup() {
	mock_setup
	export TOKEN=sesame/0123456789+abcdefghij
	URL=https://a.test:$HTTPS/service
	cat >"$WORK/service.ini" <<-END
		[service.mock]
		url = $URL
		key-env = TOKEN
		allow = GET /api, post /api/issues/, GET /echo, GET /stream, GET /file, PUT /digest
		allow = GET /git/open.git, POST /git/open.git, GET /npm/@acme
	END
	SERVICE=(--profile "$WORK/service.ini" "${MAP[@]}" --env "URL=$URL")
}

# job SCRIPT [OPTION...]: in the script, `get PATH [CURL_OPTION...]` prints a reply and its status.
job() {
	jail "${SERVICE[@]}" --quiet "${@:2}" -c 'get() {
		curl -s --path-as-is -H "Authorization: Bearer $TOKEN" -w " %{http_code}\n" "$URL$1" "${@:2}"
	}
	'"$1"
}

# bats test_tags=host-user
@test "curl, wget, Python, Node and Java use a service with no setting of their own" {
	cat >Get.java <<-'END'
		import java.net.http.*;
		class Get {
			public static void main(String[] arguments) throws Exception {
				var request = HttpRequest.newBuilder(java.net.URI.create(System.getenv("URL") + "/api"))
					.header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
				System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
			}
		}
	END
	# The flag is Python 3.13's default. pip has a copy of requests, and of certifi.
	cat >get.py <<-'END'
		import os, ssl, sys, glob, urllib.request
		url, key = os.environ["URL"] + "/api", os.environ["TOKEN"]
		context = ssl.create_default_context()
		context.verify_flags |= ssl.VERIFY_X509_STRICT
		request = urllib.request.Request(url, headers={"Private-Token": key})
		print(urllib.request.urlopen(request, context=context).read().decode())
		sys.path[:0] = glob.glob("/usr/share/python-wheels/pip-*.whl")
		from pip._vendor import requests
		print(requests.get(url, auth=(key, "")).text)
	END
	run -0 --separate-stderr job 'set -e; get /api; curl -su "me:$TOKEN" "$URL/api"; echo
		wget -qO- --header "Private-Token: $TOKEN" "$URL/api"; echo
		python3 get.py
		node -e "fetch(process.env.URL + \"/api\", { headers: { authorization: \"Bearer $TOKEN\" } })
			.then(reply => reply.text()).then(console.log)"
		java Get.java' --env JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
	assert_lines "$output" "welcome 200" welcome welcome welcome welcome welcome welcome
	assert_report 'all(.denials[]; .kind != "service")'
}

# bats test_tags=host-user
@test "git clones and pushes, but only where a rule allows it" {
	local name
	for name in open closed; do git init -q --bare -b main "$MOCK/www/$name.git"; done
	run -0 job 'set -e; cd; git clone -q "$URL/git/open.git" one 2>/dev/null; cd one
		head -c 3M /dev/urandom >big; git add big; git -c user.name=a -c user.email=a@a.test commit -qm Big
		git push -q origin HEAD:main; git clone -q "${URL/\/\////me:$TOKEN@}/git/open.git" ../two
		cmp big ../two/big; git rev-parse HEAD'
	assert_equal "$output" "$(git -C "$MOCK/www/open.git" rev-parse main)"
	run -128 job 'git clone -q "$URL/git/closed.git" ~/three'
	assert_contains "$output" "remote: sbxrun: --set 'service.mock.allow=GET /git/closed.git/info/refs' allows it"
	assert_seen 0 'request .*closed'
}

# bats test_tags=host-user
@test "npm installs a scoped package, whose slash it encodes" {
	mkdir "$WORK/package"
	echo '{"name": "@acme/tool", "version": "1.0.0"}' >"$WORK/package/package.json"
	tar -C "$WORK" -czf "$MOCK/www/acme-tool-1.0.0.tgz" package
	printf '%s\n' "registry=$URL/npm/" "${URL#https:}/npm/:_authToken=\${TOKEN}" update-notifier=false audit=false >.npmrc
	echo '{}' >package.json
	run -0 job 'npm install @acme/tool; get /npm/@other%2ftool; get /npm/@acme%2f..%2fother; get /npm/@acme%2fa%2fb'
	cmp "$WORK/package/package.json" node_modules/@acme/tool/package.json
	assert_equal "$(grep -c ' 403$' <<<"$output")" 3
	assert_seen 1 'keyed GET /service/npm/@acme%2ftool'
	assert_seen 2 request
}

@test "the key is in no file, variable, reply or log, alone or in a box" {
	local script='get /api; for way in headers bytes base64 escaped gzip unknown transfer range part broken; do
			get "/echo/$way" -i -r 0-8; done; curl -su "me:$TOKEN" "$URL/echo/headers"; get "/$1"
		env; cat /proc/[0-9]*/{environ,cmdline} 2>/dev/null | tr -d "\0"; cat /run/sbxrun/policy; grep -rahE "sesam[e]|BEGIN" /run/sbxrun/trust | sort -u'
	local where part
	for where in "--audit=$WORK/log" --box=b; do
		run -0 job "${script/\$1/$TOKEN}" "$where"
		assert_contains "$output" "welcome 200" TOKEN=sbxrun-stands-in-for-TOKEN "BEGIN CERTIFICATE"
		output+=$(cat "$REPORT" "$WORK/log" "$BOXES"/b/{audit.log,policy} 2>/dev/null || true)
		assert_lacks "$output" "PRIVATE KEY" session=opened
		# The job was given the key on its command line, and so it is in its own cmdline.
		output=${output//get \"\/$TOKEN\"/}
		assert_lacks "$output" sesame
		for part in '' a ab; do
			assert_lacks "$output" "$(printf %s "$part$TOKEN" | base64 | cut -c5-16)"
		done
	done
	assert_contains "$(jq -r 'select(.event == "service").detail' "$WORK/log")" 'GET $URL/api' 'GET $URL/$TOKEN'
	refused "the key of [service.mock]" "${SERVICE[@]}" --env TOKEN
	TOKEN='' refused '$TOKEN, which is not set' "${SERVICE[@]}"
	TOKEN=short refused "fewer than 8 bytes" "${SERVICE[@]}"
	TOKEN=$TOKEN$'\r' refused "a line end" "${SERVICE[@]}"
}

# bats test_tags=host-user
@test "an echo has stars for the key, and one that cannot be checked does not arrive" {
	local stars="<${TOKEN//?/*}>"
	run -0 job 'get /echo/bytes; get /echo/gzip; get /echo/gzip --compressed; get /echo/range -r 0-8
		get /echo/headers -o /dev/null -w "%header{x-seen}\n"; get /echo/broken; echo $?'
	assert_lines "$output" "$stars 200" "$stars 200" "$stars 200" "$stars 200" "$stars" " 200" 18
	run -0 job 'get /echo/part; get /echo/transfer; get /echo/unknown; :'
	assert_lacks "$output" "<"
	assert_denied service /echo/part "only a range"
	assert_denied service /echo/transfer "transfer encoding"
	assert_denied service /echo/unknown "encoding"
}

@test "a wrong method, path or host gets nothing, and the hint works" {
	run -0 job 'get /api -X DELETE; get /api -d x; get /api -X TRACE; get /admin; get /api-admin; get -admin
		get /api/../admin; get /api/%2e%2E/admin; get /api/..%2fadmin; get /api%2fx; get /api/a%2Fb; get /api/a%252fb
		get /api/a%5cb; get "/api/..;/admin"; get /api/%c0%ae%c0%ae/admin; get "/api?a=1&_method=DELETE"
		get /api -H "Host: b.test"; get /api -H "Host: a.test:1"; get /api -H Host:
		get /api --request-target "https://b.test/service/api"'
	assert_equal "$(grep -c '^ 403$' <<<"$output")" 20
	assert_seen 0 connection
	assert_denied service "DELETE $URL/api" "--set 'service.mock.allow=DELETE /api' allows it"
	assert_denied service "GET $URL/api" "Host header names b.test"
	assert_denied service /api/a%2Fb "encoded slash"

	run -0 job 'get /api -X DELETE; get /api/issues -d x; get "/api/a%20b/?c=%2f"; get /api/a%2fb/c; get /api -Io /dev/null
		get /api -H "X-HTTP-Method-Override: PUT" -H "X_Forwarded_Host: b.test" -H "X-Own: kept"' \
		--set 'service.mock.allow=DELETE /api, GET /api/a%2Fb'
	assert_lines "$output" "welcome 200" "welcome 200" "welcome 200" "welcome 200" " 200" "welcome 200"
	assert_seen 1 'header x'
	assert_seen 1 'header x-own kept'
}

@test "_method is refused in each spelling that a server reads from a query" {
	run -0 job 'for query in %5Fmethod .method +_method %20_method _method%00x "a=%00&_method"; do
		get "/api?$query=DELETE"; done'
	assert_equal "$(grep -c '^ 403$' <<<"$output")" 6
	assert_seen 0 connection
	run -0 job 'for query in method pay_method "a=%00&b" q=_method; do get "/api?$query=x"; done'
	assert_lines "$output" "welcome 200" "welcome 200" "welcome 200" "welcome 200"
}

# bats test_tags=host-user
@test "the key goes only into a credential's header, and along no redirect" {
	run -0 job 'curl -s -A "$TOKEN" -H "Authorization: Bearer padding $TOKEN" "$URL/api?key=$TOKEN"'
	assert_equal "$output" "no key"
	assert_denied service "a key in the header" "the dummy was sent"
	run -0 job 'for size in 65 64; do curl -su "$(printf "%0${size}d" 0):$TOKEN" "$URL/echo/bytes"; done'
	assert_equal "$output" "no key<${TOKEN//?/*}>"
	: >"$MOCK/seen"
	run -0 job 'for to in "${URL/a.test/b.test}/api" "$URL/admin" "$URL/api/moved"; do
		get "/api?to=$to" --location-trusted -o /dev/null; done' --allow-host "b.test:$HTTPS"
	assert_lines "$output" " 401" " 403" " 200"
	assert_seen 4 "header .*$TOKEN"
	assert_seen 4 keyed
}

# bats test_tags=host-user
@test "a server whose certificate is not trusted, or is for another name, gets no request" {
	SSL_CERT_FILE='' run -0 job 'get /api'
	assert_contains "$output" " 502"
	assert_denied service /api certificate
	run -0 job 'URL=${URL/a.test/c.test}; get /api' --map-host c.test=127.0.0.1 --set "service.mock.url=${URL/a.test/c.test}"
	assert_contains "$output" " 502"
	assert_denied service /api c.test
	assert_seen 0 request
	SSL_CERT_FILE='' NODE_EXTRA_CA_CERTS=$MOCK/ca.pem run -0 job 'get /api'
	assert_equal "$output" "welcome 200"
}

@test "each jail has an authority of its own, for the services' hosts alone" {
	local script='curl -sv "$URL/api" 2>&1 | grep -o "issuer: .*"; curl -sv "${URL/a.test/b.test}/api" 2>&1 | grep -o "issuer: .*"'
	run -0 job "$script"'; cp "$NODE_EXTRA_CA_CERTS" first.pem' --allow-host "b.test:$HTTPS"
	assert_lines "$output" "issuer: CN=The authority of one sbxrun jail" "issuer: CN=Test CA"
	run -60 job 'get /api --cacert first.pem'
	job 'cp "$NODE_EXTRA_CA_CERTS" second.pem'
	[ "$(tac first.pem | sed /BEGIN/q | tac | openssl x509 -noout -serial)" != \
		"$(tac second.pem | sed /BEGIN/q | tac | openssl x509 -noout -serial)" ]
	run -60 job 'get /api --cacert ca.pem'
	assert_denied service "a connection" "refused the jail's certificate authority"
}

@test "a company's authority is trusted in a jail with a network, and its key stays out" {
	local script='curl -s "$1"; python3 -c "import urllib.request as r; print(r.urlopen(\"$1\").status)"
		node -e "fetch(\"$1\").then(reply => console.log(reply.status))"; cat "$SSL_CERT_FILE" "$NODE_EXTRA_CA_CERTS" >seen'
	local variable
	{ printf '\xef\xbb\xbf'; cat "$MOCK"/ca.{pem,key}; } | sed 's/$/\r/' >"$WORK/company.pem"
	unset SSL_CERT_FILE
	run -60 jail "${NET[@]}" -- curl -s "https://a.test:$HTTPS/hello"
	for variable in SSL_CERT_FILE NODE_EXTRA_CA_CERTS; do
		run -0 env "$variable=$WORK/company.pem" "$SBXRUN" "${NET[@]}" -c "$script" -- "https://a.test:$HTTPS/hello"
		assert_lines "$output" hello 200 200
		run -1 grep "PRIVATE KEY" seen
	done
	SSL_CERT_FILE=$WORK/company.pem run -0 jail -c 'env; ls /run/sbxrun'
	assert_lacks "$output" trust
}

# bats test_tags=host-user
@test "a caller who names the system's own bundle costs the jail no copy of it" {
	local -r system=/etc/ssl/certs/ca-certificates.crt limited=(prlimit --fsize=16384 "$SBXRUN" "${NET[@]}")
	SSL_CERT_FILE=$system NODE_EXTRA_CA_CERTS=$system run -0 "${limited[@]}" -c \
		'test ! -e /run/sbxrun/trust && test -s "$NODE_EXTRA_CA_CERTS" && echo "$REQUESTS_CA_BUNDLE"'
	assert_equal "$output" "$system"
	NODE_EXTRA_CA_CERTS=$system jail "${NET[@]}" -- curl -s "https://a.test:$HTTPS/hello"
	SSL_CERT_FILE=$system NODE_EXTRA_CA_CERTS=$MOCK/ca.pem jail "${NET[@]}" -- curl -s "https://a.test:$HTTPS/hello"
	run -125 "${limited[@]}" -- true
	assert_contains "$output" "more than ulimit -f allows"
}

@test "a service works in an image, whose own authorities stay trusted" {
	local -r curl=$(command -v curl)
	make_root "$WORK/root"
	ldd "$curl" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$WORK/root" "$curl"
	import bare "$WORK/root"
	run -0 job 'curl -s -u "me:$TOKEN" "$URL/api" "$URL/echo/bytes"' --image bare
	assert_equal "$output" "welcome<${TOKEN//?/*}>"

	mkdir -p "$WORK/own/etc/ssl/certs"
	cp ca.pem "$WORK/own/etc/ssl/certs/ca-certificates.crt"
	cp -al "$WORK"/root/* "$WORK/own"
	import own "$WORK/own"
	local -ra other=(--allow-host "b.test:$HTTPS" --root)
	SSL_CERT_FILE='' run -0 job "curl -s https://b.test:$HTTPS/hello" --image own "${other[@]}"
	assert_equal "$output" hello
	SSL_CERT_FILE='' run -60 job "curl -s https://b.test:$HTTPS/hello" --image bare "${other[@]}"
}

# bats test_tags=host-user
@test "reads share a connection to the server, and each is checked and logged" {
	run -0 job 'get "/api?[1-3]"; get /api -Io /dev/null; get /admin -o /dev/null; get /api' --audit "$WORK/log"
	assert_lines "$output" "welcome 200" "welcome 200" "welcome 200" " 200" " 403" "welcome 200"
	assert_seen 1 connection
	assert_equal "$(grep -c 'T $URL/api"\|HEAD $URL/api"' "$WORK/log")" 5

	: >"$MOCK/seen"
	run -0 job 'get /api; get "/api?stale"; get /api'
	assert_lines "$output" "welcome 200" "welcome 200" "welcome 200"
	assert_seen 2 connection
}

# bats test_tags=host-user
@test "a request that has a body, may write, or is under no rule shares no connection" {
	local request
	for request in '/api -X GET -d x' '/api/issues -X POST' /admin; do
		: >"$MOCK/seen"
		run -0 job "get $request; get /api; get $request" --allow-host "a.test:$HTTPS"
		assert_seen 3 connection
	done
	: >"$MOCK/seen"
	run -0 job 'get /api; URL=${URL/a.test/c.test}; get /api' --map-host c.test=127.0.0.1 \
		--set "service.c.url=${URL/a.test/c.test}" --set 'service.c.allow=GET /'
	assert_contains "$output" "welcome 200" " 502"
	assert_seen 1 request
}

# bats test_tags=host-user
@test "bodies stream both ways, whole, and the gate holds little of them" {
	head -c 48M /dev/urandom >"$MOCK/www/big"
	local sum gate before
	sum=$(md5sum <"$MOCK/www/big")
	start_jail "${SERVICE[@]}" --ro "$MOCK/www" -c 'get() { curl -sNH "Private-Token: $TOKEN" "$URL$1" "${@:2}"; }
		get "/stream?until=$PWD/got" | { read -r line; echo "$line"; : >got; cat; }; '"$PAUSE"'; rm go
		get /file/big | { sleep 0.3; md5sum; }; get /digest -T "$1"; echo; get /digest -T - <"$1"; echo
		get /digest -T "$1" -H Expect: -X DELETE -o /dev/null -w "%{http_code}\n"
		curl -sT - -H Expect: "$URL/digest" <"$1"; : >done; '"$PAUSE" -- "$MOCK/www/big"
	wait_for_file ready
	gate=/proc/$(gate_pid)/status
	before=$(awk '$1 == "VmHWM:" { print $2 }' "$gate")
	touch go
	wait_for_file "done"
	assert_between $(($(awk '$1 == "VmHWM:" { print $2 }' "$gate") - before)) 0 16000
	touch go
	finish 0
	assert_lines "$(<"$WORK/stdout")" first second "$sum" "${sum%% *}" "${sum%% *}" 403 "no key"
}

# bats test_tags=host-user
@test "a compressed reply reaches a slow reader whole, and clients that leave disturb no other" {
	{ seq 500000; head -c 40M /dev/zero; seq 500000; } >long
	gzip -1 <long >"$MOCK/www/long.gz"
	run -0 job 'get /file/long.gz -w "" --compressed | { sleep 0.3; cmp - long; } && echo same
		get /file/long.gz | head -c 2; get /digest -T long -m 0.1 >/dev/null; get "/stream?until=/none" -m 0.2 >/dev/null
		get "/api?[1-40]" --parallel --parallel-immediate --no-progress-meter -w "" | grep -o welcome | wc -l'
	assert_lines "$output" same 1 40
	assert_report '.denials == []'
}

# bats test_tags=host-user
@test "over plain HTTP too: requests in a row, HTTP/1.0, and malformed ones" {
	cat >raw <<-'END'
		send() { (exec 3<>"/dev/tcp/a.test/$port"; printf "$1" >&3; grep -aoE 'HTTP/1.1 [0-9]+' <&3 | xargs); }
		port=$1 head="Host: a.test:$1\r\nPrivate-Token: $TOKEN\r\n"
		get="GET /service/api HTTP/1.1\r\n$head"
		send "${get}Empty:\r\n\r\n${get/api/admin}\r\n${get}Connection: close\r\n\r\n"
		send "${get/1.1/1.0}\r\n"
		send "${get}Host: b.test\r\nConnection: close\r\n\r\n"
		send "${get}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
		send "${get}X: \0a\r\n\r\n"
		send "${get}X: $(printf %0100000d 0)\r\n\r\n"
		send "\0\r\n\r\n"
	END
	run -0 job "bash raw $HTTP" --set "service.mock.url=http://a.test:$HTTP/service"
	assert_equal "${output//HTTP\/1.1 /}" "$(printf '%s\n' "200 403 200" 200 403 400 400 400 400)"
	assert_seen 3 request
}

# bats test_tags=host-user
@test "a host that is granted anyway gets other requests without the key, and net.deny wins" {
	run -0 job 'get /api; get /admin' --allow-host "a.test:$HTTPS"
	assert_lines "$output" "welcome 200" "no key 401"
	run job 'get /api' --deny-host "a.test:$HTTPS"
	assert_contains "$(<"$REPORT")" "net.deny"
	run -7 job "curl -s http://a.test:$HTTP/service/api"
	assert_seen 2 connection
}

# bats test_tags=host-user
@test "two services on one host each get only their own key" {
	OTHER_TOKEN=other-0123456789 run -0 job 'get /api; get /admin; TOKEN=$OTHER_TOKEN; get /api; get /admin' \
		--set "service.other.url=$URL/admin" --set service.other.key-env=OTHER_TOKEN --set 'service.other.allow=* /'
	assert_lines "$output" "welcome 200" "no key 401" "no key 401" "no key 401"
	assert_seen 1 "header .*$TOKEN"
	assert_seen 1 "header .*other-0123456789"
}

@test "explain shows a service, --within and a box hold it, and mistakes are named" {
	run -0 "$SBXRUN" explain --json "${SERVICE[@]}"
	assert_contains "$(jq -c '.policy["service.NAME.allow"]' <<<"$output")" '"service":"mock"' '"POST /api/issues"'
	local within=(--profile "$WORK/service.ini" --within "$WORK/service.ini")
	jail "${within[@]}" --set 'service.mock.allow=none, HEAD /api/a' -- true
	refused service.NAME.allow "${within[@]}" --set 'service.mock.allow=GET /api-admin'
	refused service.NAME.url "${within[@]}" --set service.mock.url=https://b.test
	refused service.NAME.key-env "${within[@]}" --set service.mock.key-env=HOME_TOKEN

	run -0 job 'get /api; get /api/issues -d x' --box b
	assert_lines "$output" "welcome 200" "welcome 200"
	refused service.NAME.allow --box b --set 'service.mock.allow=DELETE /api'
	run -0 in_box --quiet --set 'service.mock.allow=none, GET /api' -c \
		'for data in "" -dx; do curl -so /dev/null -u ":$TOKEN" -w "%{http_code} " $data "$URL/api/issues"; done'
	assert_equal "$output" "200 403 "

	run -125 jail "${SERVICE[@]}" --set service.mock.key-env=pasted_sesame -- true
	assert_contains "$output" "not the key"
	[[ $output != *sesame* ]]
	run -0 job 'get .git/api'
	assert_contains "$output" "under no service's url; this host has $URL"
	refused "has no allow" --set service.a.url=https://a.test
	refused "has no url" --set 'service.a.allow=GET /'
	refused "needs a host name" --set service.a.url=https://127.0.0.1
	refused "is not METHOD PATH" "${SERVICE[@]}" --set service.mock.allow=/api
	refused 'cannot allow the method "TRACE"' "${SERVICE[@]}" --set 'service.mock.allow=TRACE /'
	refused "has a *" "${SERVICE[@]}" --set 'service.mock.allow=GET /api/*'
}

# bats test_tags=host-user
@test "selftest looks for a service's key" {
	run -0 "$SBXRUN" selftest --json "${SERVICE[@]}"
	assert_contains "$(jq -c '.. | objects | select(.name == "service-key")' <<<"$output")" held
}

@test "dataflow analysis takes a service for a destination" {
	local flow=("$SBXRUN" flow run "${SERVICE[@]}" -c)
	run -0 "${flow[@]}" "curl -su \"me:\$TOKEN\" $URL/api"
	assert_equal "$output" welcome
	run -125 "${flow[@]}" "reply=\$(curl -s $URL/api); curl -s -u \"me:\$TOKEN\" -d \"\$reply\" $URL/api/issues"
	assert_contains "$output" tainted
	assert_seen 1 request
}

@test "a stopped box starts without its key, and refuses only what needs that" {
	TOKEN='' refused '$TOKEN, which is not set' "${SERVICE[@]}" --box b
	job true --box b
	"$SBXRUN" box stop b
	TOKEN='' run -0 job 'get /api' --box b
	assert_contains "$output" 'started without $TOKEN' " 403"
	assert_seen 0 connection
	"$SBXRUN" box stop b
	run -0 job 'get /api' --box b
	assert_equal "$output" "welcome 200"
}
