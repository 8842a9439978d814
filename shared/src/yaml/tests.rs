use proptest::prelude::*;

use super::*;

fn problem(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn scalars_stay_as_typed() {
    for typed in [
        "0123",
        "0x1F",
        "1e3",
        "1_000",
        ".inf",
        "no",
        "2026-01-01",
        "1.10",
        "+1",
        "-0",
        ".NaN",
        "True",
        "0o17",
        "123456789012345678901234567890123",
        "1234567890123456789012345678901234567890123456789",
        "12e45678901234567890123456789012",
    ] {
        let root = parse(&format!("key: {typed} # note")).unwrap();
        assert_eq!(root.get("key").unwrap().text(), Some(typed));

        let text = format!("é: &a {typed}\nb: &b {{{typed}: [*a]}}\nc: {{<<: *b}}");
        let root = parse(&text).unwrap();
        let list = root.get("c").unwrap().get(typed).unwrap().as_list().unwrap();
        assert_eq!(list[0].text(), Some(typed));
    }
}

#[test]
fn only_a_bare_null_is_null() {
    let root = parse("a:\nb: ~\nc: null\nd: 'null'\ne: ''\nf: !!str null").unwrap();
    let nulls: Vec<_> = root.as_map().unwrap().iter().map(|(_, node)| node.is_null()).collect();
    assert_eq!(nulls, [true, true, true, false, false, false]);
    assert!(parse("").unwrap().is_null());
    assert!(parse("# nothing\n---\n").unwrap().is_null());
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later_ones() {
    let root = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]").unwrap();
    let value = |key| root.get("c").unwrap().get(key).unwrap().text().unwrap();
    assert_eq!([value("x"), value("y"), value("z")], ["3", "1", "2"]);
    let twice = parse("<<: {x: 1}\n<<: {x: 2}").unwrap();
    assert_eq!(twice.field("x"), Some("2"), "the last `<<` wins");
}

#[test]
fn the_last_of_a_repeated_key_wins() {
    let root = parse("a: 1\n\na: 2\n---\n").unwrap();
    let node = root.get("a").unwrap();
    assert_eq!((node.text(), node.line()), (Some("2"), 3));
    let root = parse("a: &a {x: 1, x: 2}\nb: {<<: *a}").unwrap();
    assert_eq!(root.get("b").unwrap().get("x").unwrap().text(), Some("2"));
    let root = parse("{10: b, 010: a}").unwrap();
    assert_eq!(root.get("10").unwrap().text(), Some("b"), "these keys differ");
}

#[test]
fn reads_json_indented_with_tabs() {
    let root = parse("{\n\t\"a\": {\n\t\t\"b\":\t[\"\\ud83d\\ude00\\/\"]\n\t}\n}").unwrap();
    let list = root.get("a").unwrap().get("b").unwrap().as_list().unwrap();
    assert_eq!(list[0].text(), Some("😀/"));
}

#[test]
fn errors_give_the_line_and_never_the_text() {
    for value in [
        "@hunter2",
        "*hunter2",
        "!hunter2",
        "'hunter2",
        "hunter2: x",
        "\"\\hunter2\"",
        "{{hunter2}}",
    ] {
        let error = problem(&format!("user: alice\npassword: {value}"));
        assert!(error.starts_with("line 2: ") && !error.contains("unter2"), "{error}");
        assert!(!error.contains('@'), "{error}");
    }
    assert!(!format!("{:?}", parse("password: hunter2")).contains("hunter2"));
}

#[test]
fn rejects_what_is_past_a_limit() {
    assert!(problem(&"[".repeat(100_000)).contains("limit of 64 levels"));
    let maps: String = (0..100).map(|depth| " ".repeat(depth) + "a:\n").collect();
    assert!(problem(&maps).contains("limit of 64 levels"));
    assert!(problem(&"- ".repeat(100_000)).contains("limit of 64 levels"));
    assert!(problem("a: &a [*a]").contains("contains it"));
    assert!(problem("a: 1\n---\nb: 2").starts_with("line 3: a second YAML document"));

    let level = |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("k0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    assert!(problem(&laughs).contains("64 MiB"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(700));
    assert!(problem(&long).contains("64 MiB"));
}

fn rewritten(text: &str) -> String {
    Document::parse(text).unwrap().to_string()
}

fn refusal(text: &str) -> String {
    Document::parse(text).err().unwrap().to_string()
}

#[test]
fn keeps_layout_types_and_comments() {
    let text = r#"# Mine.
apiVersion: v1
users:
# The first.
- name: "0123" # quoted
  user:
    args:
    - --flag=x
    - - nested
    bare: 0123
    # Not text.
    flag: yes
    word: "yes"
    big: 123456789012345678901234567890
    blob: !!binary "aGk="
    lines: "a\nb"
    none: null
    empty: {}
# The end.
"#;
    assert_eq!(rewritten(text), text);
}

#[test]
fn expands_aliases_and_merges_in_the_order_of_kubectl() {
    let text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b], w: 3}\n";
    assert!(rewritten(text).ends_with("c:\n  z: 1\n  x: 1\n  w: 3\n"));
}

#[test]
fn keeps_json_json() {
    let text = "{\n  \"a\": [\n    1e3,\n    \"1\",\n    null\n  ],\n  \"b\": {}\n}\n";
    assert_eq!(rewritten(text), text);
}

#[test]
fn takes_an_empty_file_for_an_empty_map() {
    for text in ["", "\n", "---\n", "null"] {
        assert_eq!(rewritten(text), "{}\n");
    }
}

#[test]
fn rejects_what_it_could_not_write_back() {
    assert!(refusal("a: 1\n---\nb: 2\n").contains("second YAML document"));
    assert!(refusal("? [a]\n: b\n").contains("a key must be text"));
    assert!(refusal(&format!("{}{}", "[".repeat(70), "]".repeat(70))).contains("nested"));
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(refusal(&bomb).contains("aliases expand"));
}

#[test]
fn names_the_line_but_not_its_text() {
    for broken in
        ["\"hunter2", "*hunter2", "hunter2: x", "\"\\hunter2\"", "!h!unter2 x", "@hunter2"]
    {
        let message = refusal(&format!("a: 1\ntoken: {broken}"));
        assert!(
            message.starts_with("line 2: ")
                && !message.contains("unter2")
                && !message.contains('@'),
            "{message}"
        );
    }
}

fn any_node() -> impl Strategy<Value = String> {
    let text = prop_oneof!["[-a-z0-9:#. '\"\\\\\n]{0,6}", any::<String>()];
    let leaf = text.prop_map(serde_json::Value::from);
    let tree = leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(serde_json::Value::from),
            prop::collection::vec(("[-a-z0-9:<# ]{0,4}", inner), 0..4)
                .prop_map(|entries| entries.into_iter().collect()),
        ]
    });
    tree.prop_map(|tree| tree.to_string())
}

fn node_of(json: &serde_json::Value) -> Node {
    match json {
        serde_json::Value::Array(items) => Node::list(items.iter().map(node_of)),
        serde_json::Value::Object(map) => Node::map(map.iter().map(|(k, v)| (&**k, node_of(v)))),
        text => text.as_str().unwrap().into(),
    }
}

#[test]
fn python_knows_only_yamls_own_tags() {
    let root = parse("a: !!binary aGk=\nb: !!int '01'\nc: !!null x\nd: !!map {}").unwrap();
    assert_eq!(["a", "b", "c"].map(|key| root.field(key)), [Some("hi"), Some("01"), None]);
    assert_eq!(parse("a: ! b").unwrap().field("a"), Some("b"));
    assert_eq!(parse("!!merge <<: {a: b}").unwrap().field("a"), Some("b"));
    assert_eq!(rewritten("!!merge <<: {a: b}"), "a: b\n");
    for text in ["a: !x b", "a: !x [b]", "a: !!python/unicode b"] {
        assert!(problem(text).contains("tags"), "{text}");
    }
    assert_eq!(rewritten("a: !x 1"), "a: \"1\"\n");
}

#[test]
fn a_merge_keeps_its_comments_and_repeats_no_key() {
    let text = "a: &a {x: 1}\nb:\n  # Above.\n  <<: *a # Beside.\n  x: 2\n";
    assert!(rewritten(text).ends_with("b:\n  # Above.\n  # Beside.\n  x: 2\n"));
    assert_eq!(parse(text).unwrap().get("b").unwrap().as_map().unwrap().len(), 1);
}

#[test]
fn a_value_that_is_set_again_has_not_changed() {
    let read = Document::parse("a: 1\nb:\n- x\n").unwrap();
    let mut changed = read.clone();
    changed.root.set("b", Node::list(["x".into()]));
    assert!(changed == read);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_error_points_into_the_text(text in "[-a1 \n\t:,#&*!|>'\"%@<?\\[\\]{}\\\\é]{0,60}") {
        if let Err(error) = parse(&text) {
            prop_assert!((1..=text.lines().count() + 2).contains(&error.line));
        }
    }

    #[test]
    fn a_bare_word_keeps_its_spelling(word in "[-+]?[0-9][0-9a-fxoE_.]{0,40}") {
        let root = parse(&format!("é: [{word}]")).unwrap();
        prop_assert_eq!(root.get("é").unwrap().as_list().unwrap()[0].text(), Some(word.as_str()));
    }

    #[test]
    fn single_quotes_keep_any_line(text in "[ -~é😀]{0,30}") {
        let root = parse(&format!("key: '{}'", text.replace('\'', "''"))).unwrap();
        prop_assert_eq!(root.get("key").unwrap().text(), Some(text.as_str()));
    }

    #[test]
    fn any_text_comes_back_as_text(tree in any_node(), json: bool) {
        let root = Node::map([("root", node_of(&serde_json::from_str(&tree).unwrap()))]);
        let document = Document { json, ..root.into() };
        let text = document.to_string();
        prop_assert!(Document::parse(&text).unwrap() == document, "{text}");
    }

    #[test]
    fn what_was_read_can_be_written_and_read_again(text in "([-a1:#&*\\[\\]{},?|'\" \n]|: |- |\n  ){0,24}") {
        if let Ok(document) = Document::parse(&text) {
            let once = rewritten(&document.to_string());
            prop_assert_eq!(rewritten(&once), once);
        }
    }
}
