# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: vision
    # Shows a model a picture. A case names it as {"$file": PATH}, and it is sent where its variable stands.
    target:
      model: vision             # a profile of llm-profiles.yaml; any model that sees will do
      # To see the suite fail, change `What colour is the shape?` to `Is there a shape?` in the next line.
      userPrompt: "{{ picture }} What colour is the shape? Answer with one word."
      temperature: 0
      maxTokens: 24
    engines: [label]            # the labels are the colours that the cases expect
    thresholds:
      label.pass: {min: 0.8, noRegression: true}
