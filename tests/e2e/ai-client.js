// ai-client.js WAY MODEL [COUNT]: calls a model with the provider's own SDK, as it comes, and prints
// the text or the error. While streaming, it tells the mock through a file that a word has come.
const [way, model, count = 1] = process.argv.slice(2);
const messages = [{ role: 'user', content: 'x'.repeat(1000) }], signal = `${process.cwd()}/${way}.seen`;
const openai = () => new (require('openai'))(), anthropic = () => new (require('@anthropic-ai/sdk'))();

async function join(stream, pick) {
	let text = '';
	for await (const event of await stream)
		if (text += pick(event) ?? '') require('fs').writeFileSync(signal, '');
	return text;
}

const ways = {
	chat: async () => (await openai().chat.completions.create({ model, messages, max_tokens: 200 }))
		.choices[0].message.content,
	'chat-stream': () => join(openai().chat.completions.create({ model, messages, stream: true, user: signal }),
		chunk => chunk.choices[0].delta.content),
	responses: async () => (await openai().responses.create({ model, input: messages })).output_text,
	'responses-stream': () => join(openai().responses.create({ model, input: 'x', stream: true, user: signal }),
		event => event.delta),
	embeddings: async () => (await openai().embeddings.create({ model, input: 'x'.repeat(1000) })) && 'one two',
	messages: async () => (await anthropic().messages.create({ model, messages, max_tokens: 200 })).content[0].text,
	'messages-stream': () => join(
		anthropic().messages.stream({ model, messages, max_tokens: 200, metadata: { user_id: signal } }),
		event => event.delta?.text),
};
for (let i = 0; i < count; i++)
	ways[way]().then(console.log, error => console.log(error.status, error.message, error.headers ?? ''));
