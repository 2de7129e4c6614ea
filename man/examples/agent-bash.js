// An agent's bash tool for Node: node agent-bash.js SCRIPT
const { spawnSync } = require('node:child_process');

/**
 * @param {string} script
 * @returns {{output: string, exitCode: number, problem: string | null}}
 */
function bash(script) {
	const options = ['--time', '30s', '--max-output', '1M', '--quiet', '--report-fd', '3'];
	const run = spawnSync('sbxrun', [...options, `-c`, `exec 2>&1; ${script}`], {
		stdio: ['ignore', 'pipe', 'inherit', 'pipe'],
		encoding: 'utf8',
		maxBuffer: 2 << 20,
	});
	if (run.error) throw run.error;
	// A command can exit with 124 itself, so only the report tells a limit.
	const report = JSON.parse(run.output[3]);
	return { output: run.stdout, exitCode: report.exit_code, problem: report.message };
}

console.log(JSON.stringify(bash(process.argv[2])));
