// Package tokenizer turns text into token ids and back.
//
// Text is put in Unicode's NFC form and cut at white space. Each word is given one leading space,
// which marks the start of a word in the pieces. [LearnBPE] makes a tokenizer that cuts words into
// pieces by byte-pair encoding; [LearnWhitespace] makes one that keeps them whole. In both, what
// the vocabulary lacks is spelled in bytes, so nothing is unknown and no text gives a special id.
//
// A byte-level tokenizer, as GPT-2 has, is for language models. It changes nothing in the text, so it
// keeps white space and line ends. [LearnByteLevel] makes one, and [Load] and [LoadGPT2] read one.
//
// A tokenizer is stored as a tokenizer.json, from which Hugging Face's tokenizers library gives
// the same ids.
package tokenizer
