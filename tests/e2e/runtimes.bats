#!/usr/bin/env bats
# Language runtimes work unchanged under the default profile, and those in the home under `dev`.
# bats file_tags=host-only

load helpers

# home_tool FOLDER NAME: a program in ~/FOLDER, on PATH, that prints its name.
home_tool() {
	mkdir -p "$HOME/$1"
	printf '#!/bin/sh\necho %s\n' "$2" >"$HOME/$1/$2"
	chmod +x "$HOME/$1/$2"
	PATH=$HOME/$1:$PATH
}

@test "a Python venv made in a jail has pip, and works on the host" {
	run -0 jail -c 'python3 -m venv venv && venv/bin/pip --version'
	assert_contains "$output" "$TASK/venv/lib"
	run -0 venv/bin/python -c 'import sys; print(sys.prefix)'
	assert_equal "$output" "$TASK/venv"
}

@test "Python's multiprocessing works with every start method" {
	cat >pool.py <<-'END'
		import multiprocessing
		from multiprocessing import shared_memory

		if __name__ == "__main__":
		    for method in "fork", "spawn", "forkserver":
		        with multiprocessing.get_context(method).Pool(2) as pool:
		            print(method, sum(pool.map(abs, [-1, -2, -3])))
		    shared_memory.SharedMemory(create=True, size=4096).unlink()
	END
	run -0 jail -- python3 pool.py
	assert_lines "$output" "fork 6" "spawn 6" "forkserver 6"
}

@test "Python's asyncio runs threads, children, and a TLS server with its client" {
	openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert 2>/dev/null
	cat >tls.py <<-'END'
		import asyncio, ssl

		async def serve(reader, writer):
		    writer.write(b"over tls\n")
		    await reader.read()

		async def main():
		    print(await asyncio.to_thread(str.upper, "thread"))
		    print(await (await asyncio.create_subprocess_exec("false")).wait())
		    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
		    context.load_cert_chain("cert", "key")
		    await asyncio.start_server(serve, "localhost", 443, ssl=context)
		    trust = ssl.create_default_context(cafile="cert")
		    reader, writer = await asyncio.open_connection("localhost", 443, ssl=trust)
		    print((await reader.readline()).decode().strip())
		    writer.close()
		    await writer.wait_closed()
		    print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 0)

		asyncio.run(main())
	END
	run -0 jail -- python3 tls.py
	assert_lines "$output" THREAD 1 "over tls" True
}

@test "Python opens a pty and knows its user" {
	run -0 jail -- python3 -c 'import getpass, os, pty, pwd
pty.spawn(["tty"])
print(pwd.getpwuid(os.getuid()).pw_name == getpass.getuser())'
	assert_contains "$output" /dev/pts/0 True
}

@test "Node runs workers, children, and a server with its client" {
	cat >main.js <<-'END'
		const { execSync } = require("child_process");
		const { Worker } = require("worker_threads");
		const os = require("os");
		console.log(execSync("echo child").toString().trim());
		console.log(os.userInfo().homedir === process.env.HOME, "lo" in os.networkInterfaces());
		const server = require("http").createServer((_, reply) => reply.end("served"));
		server.listen(0, "localhost", async () => {
			const reply = await fetch(`http://localhost:${server.address().port}/`);
			console.log(await reply.text());
			new Worker("0", { eval: true }).on("exit", process.exit);
		});
	END
	run -0 jail -- node --no-warnings main.js
	assert_lines "$output" child "true true" served
}

@test "npm packs a package, installs it and runs its script" {
	mkdir library
	echo '{"name": "library", "version": "1.0.0"}' >library/package.json
	echo 'console.log("from the library")' >library/index.js
	echo '{"scripts": {"test": "node -r library -e 0"}}' >package.json
	run -0 jail -c 'npm() { command npm --offline --no-audit --no-update-notifier "$@"; }
		npm pack ./library && npm install ./library-1.0.0.tgz && npm test'
	assert_contains "$output" "added 1 package" "from the library"
	[ ! -e "$HOME/.npm" ]
}

@test "Java compiles and runs, with its host name, security settings and trust store" {
	cat >Main.java <<-'END'
		import java.net.*;
		public class Main {
			public static void main(String[] args) throws Exception {
				System.out.println(InetAddress.getLocalHost().getHostName());
				ServerSocket server = new ServerSocket(0);
				System.out.println(new Socket("localhost", server.getLocalPort()).isConnected());
				System.out.println(javax.net.ssl.SSLContext.getDefault().getProtocol());
				System.out.println(new ProcessBuilder("false").start().waitFor());
				System.out.println(System.getProperty("user.home"));
			}
		}
	END
	run -0 jail -c 'javac Main.java && java Main'
	assert_lines "$output" sbxrun true Default 1 "$HOME"
}

@test "Perl forks, and finds its modules, user, protocols and services" {
	run -0 jail -- perl -MFile::Temp=tempfile -lwe '
		tempfile(UNLINK => 1);
		exit 3 unless fork; wait; print $? >> 8;
		print scalar getprotobyname "tcp";
		print scalar getservbyname "https", "tcp";
		print +(getpwuid $<)[7]'
	assert_lines "$output" 3 6 443 "$HOME"
}

@test "under dev the home's toolchains run, and under locked they are not there" {
	home_tool .pyenv/versions/3.12.0/bin from-pyenv
	home_tool .nvm/versions/node/v20.0.0/bin from-nvm
	home_tool .rustup/toolchains/stable/bin from-rustup
	home_tool .cargo/bin from-cargo
	local script='from-pyenv; from-nvm; from-rustup; from-cargo'

	run -0 jail --profile dev -c "$script"
	assert_lines "$output" from-pyenv from-nvm from-rustup from-cargo
	run -0 jail --profile ci -c "$script"
	assert_lines "$output" from-pyenv from-nvm from-rustup from-cargo
	run -127 jail -c "$script"
	assert_contains "$output" "from-pyenv: command not found" "from-cargo: command not found"
}

@test "under dev a real interpreter in the home runs behind its shim, with its own modules" {
	local version=$HOME/.pyenv/versions/3
	python3 -m venv --without-pip --copies "$version"
	echo 'print("home module")' >"$(echo "$version"/lib/*/site-packages)/mine.py"
	mkdir "$HOME/.pyenv/shims"
	printf '#!/bin/sh\nexec "%s" "$@"\n' "$version/bin/python3" >"$HOME/.pyenv/shims/python3"
	chmod +x "$HOME/.pyenv/shims/python3"
	PATH=$HOME/.pyenv/shims:$PATH

	run -0 jail --profile dev -- python3 -m mine
	assert_equal "$output" "home module"
	run -1 jail -- python3 -m mine
	assert_contains "$output" "No module named mine"
}

@test "under dev the toolchains are read-only and cargo's credentials stay out of sight" {
	use_probe
	home_tool .cargo/bin from-cargo
	chmod a+w "$HOME/.cargo/bin/from-cargo"
	echo token >"$HOME/.cargo/credentials.toml"
	local script='./probe write ~/.cargo/bin/from-cargo; ./probe read ~/.cargo/credentials.toml'

	run -0 jail --profile dev -c "$script; touch ~/.cargo/registry/new"
	assert_lines "$output" EROFS ENOENT
	run -0 jail --rw "$HOME/.cargo" -c "$script"
	assert_lines "$output" ok token
}

@test "ci keeps the CI variable, and dev does not" {
	CI=true run -0 jail --profile ci -c 'echo "${CI-unset}"'
	assert_equal "$output" true
	CI=true run -0 jail --profile dev -c 'echo "${CI-unset}"'
	assert_equal "$output" unset
}
