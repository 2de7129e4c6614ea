#!/usr/bin/env bats
# The jail's own side of the network: its resolver, its loopback, and the gate's late start.
# bats file_tags=host-only

load helpers
load mock

has_ipv6() {
	grep -qs '^0\{31\}1 ' /proc/net/if_inet6 || skip "this machine has no ::1"
}

# The words that run a server for ADDRESS PORT. It prints its port, and greets each client.
SERVER=(python3 -uc '
import socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
print(server.getsockname()[1])
while True:
    with server.accept()[0] as link:
        link.sendall(b"greeting\n")')

# serve ADDRESS: starts such a server on the host, and sets $PORT.
serve() {
	start "${SERVER[@]}" "$1" 0 >"$WORK/port-$1"
	wait_until test -s "$WORK/port-$1"
	PORT=$(<"$WORK/port-$1")
}

# The words that ask the jail's resolver for each NAME:TYPE, and print the flags and the count.
ASK=(python3 -c '
import socket, struct, sys
for word in sys.argv[1:]:
    name, kind = word.split(":")
    link = socket.socket(type=socket.SOCK_DGRAM)
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    link.sendto(struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, int(kind), 1), ("127.0.0.53", 53))
    print("%x %d" % struct.unpack(">2xH2xH", link.recv(512)[:8]))')

# gates_in ARG...: how many gates a run starts.
gates_in() {
	strace -f -qq -e trace=execve,execveat -o "$WORK/trace" "$SBXRUN" "$@" >/dev/null
	grep -c '\["sbxrun-gate"' "$WORK/trace" || :
}

# bats test_tags=plain-build
@test "the gate starts once, and only when the job uses the network" {
	unset SSL_CERT_FILE
	local -ra all=("${NET[@]}" --host-port "$RAW" --allow-fetch "http://a.test:$HTTP")
	assert_equal "$(gates_in "${all[@]}" -- true)" 0
	assert_equal "$(HTTPS_PROXY=http://me:p%40ss@127.0.0.1:$PROXY/ gates_in "${all[@]}" -- true)" 0
	assert_equal "$(gates_in -c 'getent hosts a.test; :')" 0
	assert_equal "$(gates_in "${all[@]}" -c "curl -sS a.test:$HTTP/hello; head -1 </dev/tcp/localhost/$RAW")" 1
	assert_equal "$(gates_in "${all[@]}" -- sbxrun fetch "http://a.test:$HTTP/hello")" 1
}

@test "the gate reads the caller's certificates, and a missing file refuses the run" {
	SSL_CERT_FILE=$TASK/ca.pem run -0 jail "${MAP[@]}" --allow-fetch "https://a.test:$HTTPS" \
		-c "sbxrun fetch https://a.test:$HTTPS/hello"
	SSL_CERT_FILE=$WORK/missing refused SSL_CERT_FILE --allow-fetch "https://a.test:$HTTPS"
}

@test "a box keeps its gate across an upgrade, and a gate that cannot start opens nothing" {
	mkdir "$WORK/bin"
	cp "$SBXRUN" "$SBXRUN-gate" "$WORK/bin"
	SBXRUN=$WORK/bin/sbxrun in_box "${NET[@]}" -- true
	cp --remove-destination /bin/false "$WORK/bin/sbxrun-gate"
	run -0 in_box -- curl -sS "a.test:$HTTP/hello"
	SBXRUN=$WORK/bin/sbxrun run ! jail --host-port "$HTTP" -- curl -sS "127.0.0.1:$HTTP/hello"
	assert_denied gate "all network use" "the gate ended with status"
	assert_seen 1 connection
}

@test "what a job sends in its last moment arrives" {
	jail --host-port "$RAW" -c "printf '\0abc' >/dev/tcp/127.0.0.1/$RAW"
	wait_until grep -q 'bytes 4' "$MOCK/seen"
	run -0 jail "${NET[@]}" -c "printf '\0\1\1\0\0\1\0\0\0\0\0\0\1b\4test\0\0\1\0\1' >/dev/udp/127.0.0.53/53"
	assert_denied net b.test
}

@test "with no grant a name is denied with its flag, once, in a run and in a box" {
	run -6 jail --audit "$WORK/log" -- curl -s http://a.test/
	assert_equal "$output" "sbxrun: denied a.test: --allow-host a.test allows it"
	assert_report '[.denials[].count] == [1]'
	assert_equal "$(jq -r 'select(.event == "net") | .decision + " " + .detail' "$WORK/log")" "deny a.test"
	run -6 in_box -- curl -s http://a.test/
	assert_denied net a.test "--allow-host a.test"
	run -0 in_box -- getent hosts localhost
	assert_report '.denials == []'
	run -6 jail --deny-host '*.test' -- curl -s http://a.test/
	assert_contains "$output" "denied a.test"
	assert_lacks "$output" --allow-host
	run -2 jail -- getent ahosts any
	assert_lacks "$output" --allow-host
}

@test "a refused port gets --host-port only if that would reach a server" {
	run -7 jail -- curl -s "localhost:$HTTP/hello"
	assert_equal "$output" "sbxrun: denied port $HTTP of the host: --host-port $HTTP allows it"
	run -0 jail --host-port "$HTTP" -- curl -s "localhost:$HTTP/hello"
	run -7 in_box "${NET[@]}" -- curl -s "127.0.0.1:$HTTP/hello"
	assert_denied net "port $HTTP of the host"
	run -0 in_box -- true
	assert_report '.denials == []'
	assert_seen 1 connection

	serve 127.0.0.2
	run -7 jail -- curl -s "localhost:$PORT" "127.0.0.2:$HTTP"
	assert_report '.denials == []'
	run -7 jail --publish "$PORT" -- curl -s "localhost:$PORT"
	assert_report '.denials == []'
}

@test "--host-port and --publish reach a server on ::1 alone" {
	has_ipv6
	serve ::1
	run -1 jail -c ": </dev/tcp/::1/$PORT"
	assert_denied net "port $PORT of the host" "--host-port $PORT"
	run -0 jail --host-port "$PORT" -c "cat </dev/tcp/127.0.0.1/$PORT; cat </dev/tcp/::1/$PORT"
	assert_lines "$output" greeting greeting

	start_jail --publish "$PORT:8000" -- "${SERVER[@]}" ::1 8000
	wait_until test -s "$WORK/stdout"
	assert_equal "$(cat <"/dev/tcp/127.0.0.1/$PORT")" greeting
}

# beside_server ADDRESS ARG...: a job with a server on the granted port, and one on another.
beside_server() {
	local -r script='open=$1 closed=$2 address=$3; shift 3
		greet() { cat </dev/tcp/127.0.0.1/$1; }
		read -r _ < <("$@" "$address" "$closed")
		curl -sS "a.test:$open/hello"
		curl -s --http0.9 "a.test:$closed"; echo "status $?"
		greet "$closed"
		read -r _ < <("$@" "$address" "$open") && greet "$open"
		curl -sS "a.test:$open/hello" "b.test:$open/hello"'
	run -0 jail "${MAP[@]}" --quiet --allow-host "a.test:$HTTP" --allow-host "b.test:$HTTP" "${@:2}" \
		-c "$script" -- "$HTTP" "$OTHER" "$1" "${SERVER[@]}"
	assert_lines "$output" hello "status 7" greeting greeting hello hello
	assert_report "[.denials[].what] == [\"a.test:$OTHER\"]"
}

@test "a server on 0.0.0.0 shares a port with a granted name, and answers for none" {
	beside_server 0.0.0.0
	beside_server 127.0.0.1
	beside_server 0.0.0.0 --box b
}

@test "a server on :: has port 80 before the gate starts, and is published" {
	has_ipv6
	serve 127.0.0.1
	kill "$PID"
	wait_until has_ended "$PID"
	local -r server=${SERVER[2]/family=/dualstack_ipv6=True, family=}
	start_jail --task write --map-host a.test=127.0.0.1 --allow-host a.test:80 \
		--allow-host "a.test:$HTTP" --publish "$PORT:80" \
		-c 'read -r _ < <(python3 -uc "$2" :: 80); curl -sS "a.test:$1/hello"; '"$PAUSE" -- "$HTTP" "$server"
	wait_for_file ready
	assert_equal "$(cat <"/dev/tcp/127.0.0.1/$PORT")" greeting
	touch go
	finish 0
	assert_equal "$(<"$WORK/stdout")" hello
}

@test "the way to the names gives the jail no address, and leads nowhere else" {
	run -0 jail "${NET[@]}" -c 'curl -sS "a.test:$1/hello"; grep -c gate: /proc/net/dev
		python3 -c "$2" "$1"' -- "$HTTP" '
import errno, os, socket, sys
print(os.path.exists("/proc/net/if_inet6") and "gate" in open("/proc/net/if_inet6").read())
print(len(open("/proc/net/route").readlines()) - 1)
for host in "a.test", "127.64.9.9", "127.0.0.1":
    link = socket.socket()
    link.settimeout(0.3)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"gate")
    print(link.connect_ex((host, int(sys.argv[1]))) == 0)'
	assert_lines "$output" hello 1 False 0 True False False
}

@test "UDP to a name is refused at once, however often" {
	run -0 jail "${NET[@]}" -- python3 -c '
import socket, sys
for host in "127.0.0.1", "a.test":
    link, refused = socket.socket(type=socket.SOCK_DGRAM), 0
    link.settimeout(0.1)
    link.connect((host, int(sys.argv[1])))
    for _ in range(12):
        try:
            link.send(b"hello"), link.recv(1)
        except OSError as error:
            refused += isinstance(error, ConnectionRefusedError)
    print(refused)' "$HTTP"
	assert_lines "$output" 12 12
}

@test "a socket that is bound to the way to the names leaves no neighbour to be resolved" {
	run -0 jail "${NET[@]}" -- python3 -c '
import socket, sys
def sent():
    return next(int(line.split()[10]) for line in open("/proc/net/dev") if "gate:" in line)
socket.gethostbyname("a.test")
link, before = socket.socket(type=socket.SOCK_DGRAM), sent()
link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"gate")
for host in "127.0.0.2", "127.0.0.3":
    link.sendto(b"hello", (host, int(sys.argv[1])))
print(sent() - before, len(open("/proc/net/arp").readlines()) - 1)' "$HTTP"
	assert_equal "$output" "2 0"
}

@test "once the gate has died, a server on 0.0.0.0 does not answer at a name's address" {
	start_jail --task write "${NET[@]}" -c 'port=$1; shift
		read -r _ < <("$@" 0.0.0.0 "$port")
		address=$(curl -sS -o /dev/null -w "%{remote_ip}" "a.test:$port/hello")
		'"$PAUSE"'
		while grep -q gate: /proc/net/dev; do sleep 0.02; done
		for host in 127.0.0.1 "$address"; do
			cat 2>/dev/null <"/dev/tcp/$host/$port" || echo none
		done' -- "$HTTP" "${SERVER[@]}"
	wait_for_file ready
	kill -KILL "$(gate_pid)"
	touch go
	finish 0
	assert_lines "$(<"$WORK/stdout")" greeting none
}

# The jail takes the one network namespace that this host allows.
with_no_annex() {
	unshare --user --map-root-user bash -ec 'echo 1 >/proc/sys/user/max_net_namespaces; exec "$@"' - \
		"$SBXRUN" --report "$REPORT" "$@"
}

@test "with no namespace for the gate, a server on 0.0.0.0 does not pass for a granted name" {
	local script='{ read -r _; curl -s --http0.9 "a.test:$1/hello"; echo "status $?"; } < <(exec "${@:2}" "$1")
		kill $!; wait $!; curl -sS "a.test:$1/hello"'
	local job=("${MAP[@]}" --quiet --allow-host "a.test:$HTTP" -c "$script" -- "$HTTP" "${SERVER[@]}")
	run -0 with_no_annex "${job[@]}" 0.0.0.0
	assert_lines "$output" "status 6" hello
	assert_denied net a.test "veth pair; have it listen on 127.0.0.1"

	run -0 with_no_annex "${job[@]}" 127.0.0.1
	assert_lines "$output" hello "status 0" hello
	assert_report '.denials == []'

	# A free port beside the taken one changes nothing, and the hint's other way works.
	run -0 with_no_annex --allow-host "a.test:$OTHER" "${job[@]}" 0.0.0.0
	assert_lines "$output" "status 6" hello
	assert_denied net a.test "has port $HTTP on 0.0.0.0"
	run -0 with_no_annex "${MAP[@]}" --allow-host "a.test:$OTHER" \
		-c 'read -r _ < <("${@:2}"); curl -sS "a.test:$1/hello"' -- "$OTHER" "${SERVER[@]}" 0.0.0.0 "$HTTP"
	assert_equal "$output" hello
	assert_report '.denials == []'
}

@test "a published port with no server behind it gets a hint about the order" {
	serve 127.0.0.1
	kill "$PID"
	wait_until has_ended "$PID"
	local -r script='read -r _ < <("$@"); '$PAUSE
	start_jail --task write --publish "$PORT:8001" -c "$script" -- "${SERVER[@]}" 127.0.0.1 8000
	wait_for_file ready
	run ! cat <"/dev/tcp/127.0.0.1/$PORT"
	touch go
	finish 0
	assert_denied net "port 8001 of the jail" "--publish HOST_PORT:JAIL_PORT"

	rm ready go
	start_jail --task write --publish "$PORT:8000" -c "$script" -- "${SERVER[@]}" 127.0.0.1 8000
	wait_for_file ready
	assert_equal "$(cat <"/dev/tcp/127.0.0.1/$PORT")" greeting
	touch go
	finish 0
	assert_report '.denials == []'
}

@test "a server in the jail is reached by any name below localhost" {
	local way
	for way in "" "${NET[*]}" "--allow-host any"; do
		# shellcheck disable=SC2086
		run -0 jail $way -c 'read -r port < <("$@"); cat </dev/tcp/shop.localhost/$port
			cat </dev/tcp/a.b.LocalHost./$port' -- "${SERVER[@]}" 127.0.0.1 0
		assert_lines "$output" greeting greeting
		assert_report '.denials == []'
	done
	run -2 jail -- getent hosts localhost.test notlocalhost
}

@test "the resolver's empty answers are final, and it says why it has no other records" {
	run -0 jail "${NET[@]}" -- "${ASK[@]}" a.test:{1,28,65,16} _db._tcp.a.test:33 x.localhost:28
	assert_lines "$output" "8580 1" "8580 0" "8580 0" "8580 0" "8583 0" "8580 1"
	assert_report '[.denials[].what] == ["the TXT record of a.test", "the SRV record of _db._tcp.a.test"]' \
		'all(.denials[]; .hint | contains("only addresses"))'
	run -0 jail -- "${ASK[@]}" a.test:15 1.0.0.127.in-addr.arpa:12
	assert_lines "$output" "8583 0" "8583 0"
	assert_report '[.denials[].what] == ["the MX record of a.test"]'
}

@test "a job can run a DNS server of its own on port 53" {
	jail -- python3 -c '
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
server.bind(("0.0.0.0", 53))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 53))
assert server.recv(1) == b"x"'
}

# The host here is a namespace with only a loopback, and a DNS server that answers 127.0.0.1.
@test "the gate follows a resolv.conf that is a link, wherever it leads" {
	cat >"$WORK/host.py" <<-'END'
		import fcntl, socket, struct, subprocess, sys, threading
		dns = socket.socket(type=socket.SOCK_DGRAM)
		fcntl.ioctl(dns, 0x8914, struct.pack("16sH22x", b"lo", 1))
		dns.bind(("127.0.0.9", 53))
		web = socket.create_server(("127.0.0.1", 80))
		def answer():
		    while True:
		        query, asker = dns.recvfrom(512)
		        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1" * (query[-3] == 1)
		        dns.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, bool(record), 0, 0) + query[12:] + record, asker)
		threading.Thread(target=answer, daemon=True).start()
		threading.Thread(target=lambda: web.accept()[0].sendall(b"greeting\n"), daemon=True).start()
		sys.exit(subprocess.call(sys.argv[1:]))
	END
	local target
	for target in /run/netconfig/resolv.conf "$WORK/resolv.conf"; do
		run -0 unshare --user --map-root-user --mount --net bash -ec '
			mount -t tmpfs none /run
			mkdir /run/netconfig /run/etc
			echo nameserver 127.0.0.9 >"$1"
			cp /etc/{passwd,group,ld.so.cache} /run/etc
			echo hosts: dns >/run/etc/nsswitch.conf
			ln -s "$1" /run/etc/resolv.conf
			mount --bind /run/etc /etc
			exec python3 "${@:2}"' - "$target" "$WORK/host.py" "$SBXRUN" --set fs.etc=none \
			--allow-host a.test --set net.private=127.0.0.0/8 -c 'head -1 </dev/tcp/a.test/80'
		assert_equal "$output" greeting
	done
}
