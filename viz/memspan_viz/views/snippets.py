"""The ways to start recording, which the welcome and health pages both suggest."""

RUN = "memspan run -- python app.py"
WRAP = "memory = memspan.wrap(memory, mapping)"
TURN = """import memspan

memspan.init()

with memspan.turn(question, session="s1", user="u1") as turn:
    hits = memory.search(question, filters={"user_id": "u1"})
    prompt = build_prompt(question, hits)
    turn.prompt(prompt)
    turn.answer(call_model(prompt))"""
