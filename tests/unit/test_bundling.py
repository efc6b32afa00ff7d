from passoff_gateway.pages.bundling import bundle


def test_strings_and_patterns_survive_minifying(tmp_path):
    literals = ["'Hello, world: ok'", '"a = b; // c"', "`x ${1 + 1} : y`", "/a, b: [\"']/"]
    (tmp_path / "words.js").write_text(
        "".join(f"export const w{n} = {text}; // Why\n" for n, text in enumerate(literals))
    )
    (tmp_path / "look.css").write_text('/* Why */\na::after { content: "one, two: three"; }\n')
    (tmp_path / "main.js").write_text(
        'import { w0 } from "./words.js";\nimport sheet from "./look.css" with { type: "css" };\nalert( w0 );\n'
    )
    script = bundle(tmp_path / "main.js")
    assert [text for text in (*literals, "one, two: three", "alert(w0)") if text not in script] == []
    assert "Why" not in script
