// Package huggingface exchanges language models with Hugging Face's transformers. [Open] reads a GPT-2
// from a folder or from the hub, and [Export] writes a folder that transformers loads.
//
// The hub is reached as its own client would, by HF_ENDPOINT, HF_HOME, HF_HUB_CACHE, HF_TOKEN,
// HF_HUB_OFFLINE and the proxy variables. Files that its cache holds are used without a request.
package huggingface
