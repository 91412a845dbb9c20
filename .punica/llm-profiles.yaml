# yaml-language-server: $schema=schemas/llm-profiles.json
#
# Where models are. Try another without editing anything: punica-evals run --model ID
version: 1
default: local

profiles:
  # A small model in this process: no key, no server. Downloads about 270 MB on first use.
  - id: local
    provider: local
    model: HuggingFaceTB/SmolLM2-135M-Instruct

  # Without a baseUrl, this reads OPENAI_BASE_URL and OPENAI_API_KEY.
  - id: openai
    provider: openai
    # On OpenAI's own service, the next two lines are the default. For another server, name its model.
    # model: gpt-6-luna
    # reasoning: none                      # thinking counts toward maxTokens, and rules out a temperature
    # concurrency: 16
    # requestsPerMinute: 500
    # price: {input: 0.15, output: 0.6}    # USD per million tokens; a known model has a list price

  # - id: ollama
  #   provider: openai
  #   model: llama3.2
  #   baseUrl: http://localhost:11434/v1
  #   concurrency: 1                       # Ollama queues the rest, which eats the time-out

  # - id: vllm
  #   provider: openai
  #   model: Qwen/Qwen3-8B
  #   baseUrl: http://localhost:8000/v1
  #   apiKeyEnv: VLLM_API_KEY              # the variable's name, never the key
  #   extraBody: {chat_template_kwargs: {enable_thinking: false}}

  # - id: claude
  #   provider: anthropic                  # reads ANTHROPIC_API_KEY
  #   model: claude-sonnet-4-6
