"""Converts SmolLM2 from safetensors to GGUF. Arguments: the model's folder, and the file to write."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

source, writer = Path(sys.argv[1]), gguf.GGUFWriter(sys.argv[2], "llama")
config, tokenizer, chat = (
    json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
)
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

vocabulary, special = tokenizer["model"]["vocab"], {each["content"] for each in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

stored = (source / "model.safetensors").read_bytes()
start = 8 + int.from_bytes(stored[:8], "little")
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, entry in json.loads(stored[8:start]).items():
    if name == "__metadata__":
        continue
    # numpy has no bfloat16, which is the upper half of a float32.
    halves = np.frombuffer(stored, "<u2", np.prod(entry["shape"]), start + entry["data_offsets"][0])
    weights = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and not a head's two halves
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
    writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
