# Packages that code uses without importing them, because a library loads them on request.
# With `--code`, one is added if the code imports `through` and its text matches `pattern`, unless `through` is
# pinned below `since`. One that must be compiled is only kept where the repository declares it, and as a prebuilt wheel.
# All of them are kept from a freeze of a whole environment.
matrix-version: 1
rows:
  - {id: accelerate, since: "4.20", pattern: '\b(Seq2Seq)?(Trainer|TrainingArguments)\b|\bdevice_map\b|\blow_cpu_mem_usage\b', source: "trainer.py and modeling_utils.py in the transformers wheels, from 4.20 and 4.29"}
  - {id: bitsandbytes, pattern: '\bBitsAndBytesConfig\(|\bload_in_[48]bit\s*=\s*(?!False|\s)|["''](paged_adamw_\d+bit|adamw_(bnb_)?8bit)', source: "https://huggingface.co/docs/transformers/quantization/bitsandbytes"}
  - {id: sentencepiece, pattern: '\b(Llama|T5|MT5|XLMRoberta|XLNet|Albert)Tokenizer\b|\buse_fast\s*=\s*False', source: "utils/dummy_sentencepiece_objects.py in the transformers 4.x wheels"}
  - {id: flash-attn, pattern: 'flash_attention_2', source: "modeling_utils.py in the transformers wheels, from 4.34"}
  - {id: protobuf, source: "convert_slow_tokenizer.py in the transformers wheels"}
  - {id: tiktoken, source: "convert_slow_tokenizer.py in the transformers wheels"}
  - {id: deepspeed, source: &reporting "the integrations in the transformers wheels"}
  - {id: tensorboard, source: *reporting}
  - {id: wandb, source: *reporting}
  - {id: scikit-learn, source: &metrics "imported by the metrics of huggingface/evaluate"}
  - {id: scipy, source: *metrics}
  - {id: nltk, source: *metrics}
  - {id: rouge-score, source: *metrics}
  - {id: sacrebleu, source: *metrics}
  - {id: seqeval, source: *metrics}
