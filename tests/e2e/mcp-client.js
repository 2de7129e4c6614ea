// mcp-client.js SCENE CONFIG: drives the server of an MCP configuration with the official client.
const assert = require('assert'), fs = require('fs');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');

const client = new Client({ name: 'test', version: '1' });
const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
const bash = async (command, timeout) => {
	const result = await call('bash', { command, timeout });
	return { ...result.structuredContent, text: result.content[0].text, isError: result.isError };
};

const scenes = {
	async task(tools) {
		assert.deepEqual(tools, ['bash', 'view', 'create', 'edit']);
		await call('create', { path: 'src/sum.c', content: 'int main(void)\n{\n\treturn 2 + 2 != 4\n}\n' });
		const broken = await bash('gcc -o /tmp/sum src/sum.c');
		assert(broken.isError && broken.exit_code === 1);
		assert.match(broken.output, /sum\.c:3.*expected/);
		const shown = await call('view', { path: 'src/sum.c', first_line: 3, last_line: 3 });
		assert.equal(shown.content[0].text, '     3\t\treturn 2 + 2 != 4\n');
		assert(!(await call('edit', { path: 'src/sum.c', old: '!= 4', new: '!= 4;' })).isError);
		assert.equal((await bash('gcc -o /tmp/sum src/sum.c && /tmp/sum && echo ok')).text, 'ok\n[exit code 0]');
	},

	async trouble(tools) {
		assert(tools.includes('fetch'));
		const late = await bash('echo so far; sleep 60', 0.5);
		assert.equal(late.limit, 'time');
		assert.match(late.text, /^so far\n\[stopped after 500ms; pass a longer timeout/);
		const loud = await bash('yes');
		assert.deepEqual([loud.limit, loud.output.length], ['output', 1 << 20]);
		assert.match(loud.text.slice(-200), /send it to a file/);
		const denied = await bash('echo trying; unshare -U true; curl -s b.test');
		assert.match(denied.text, /^trying[^]*denied.*unshare[^]*denied.*--allow-host b\.test/);
		assert.match((await call('fetch', { url: 'http://b.test/' })).content[0].text, /is denied/);
		assert.equal((await bash(String.raw`printf 'é\0\xff\e[0m'`)).output, String.raw`é\x00\xff\x1b[0m`);
		assert.match((await call('view', { path: '../x' })).content[0].text, /outside the task dir/);
		assert.match((await call('bash', { command: 'true', box: 'other' })).content[0].text, /no argument "box"/);
	},

	async overlap() {
		const first = bash('until [ -e /tmp/go ]; do sleep 0.02; done; echo first'), abort = new AbortController();
		const doomed = call('bash', { command: 'exec 9>/tmp/lock; flock 9; : >/tmp/held; sleep 60' }, { signal: abort.signal });
		await bash('until [ -e /tmp/held ]; do sleep 0.02; done');
		abort.abort();
		await assert.rejects(doomed);
		assert.equal((await bash('flock /tmp/lock touch /tmp/go', 10)).exit_code, 0);
		assert.equal((await first).output, 'first\n');
		await call('create', { path: 'list', content: 'end\n' });
		await Promise.all([...Array(20).keys()].map(i => call('edit', { path: 'list', old: 'end', new: `${i}\nend` })));
		assert.equal((await bash('wc -l <list')).output, '21\n');
	},

	// "folder" is by turns a folder and a symlink to one that the jail may write.
	async race() {
		const seen = new Set(), calls = [
			() => call('view', { path: 'folder/file' }),
			() => call('create', { path: 'folder/new', content: 'new' }),
			() => call('edit', { path: 'folder/file', old: 'side', new: 'side' }),
			() => call('view', { path: 'folder' })];
		await Promise.all(calls.map(async one => {
			for (let i = 0; i < process.env.RACE_CALLS / calls.length; i++) {
				const result = await one();
				assert.doesNotMatch(result.content[0].text, /canary/);
				seen.add(result.isError);
			}
		}));
		assert.equal(seen.size, 2);
	},
};

(async () => {
	const server = JSON.parse(fs.readFileSync(process.argv[3])).mcpServers.sandbox;
	await client.connect(new StdioClientTransport(server));
	try {
		await scenes[process.argv[2]]((await client.listTools()).tools.map(tool => tool.name));
	} finally {
		await client.close();
	}
})();
