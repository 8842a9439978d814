use proptest::prelude::*;

use super::*;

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
    assert!(refusal("a: 1\n---\nb: 2\n").contains("second document"));
    assert!(refusal("? [a]\n: b\n").contains("a key is a list"));
    assert!(refusal(&format!("{}{}", "[".repeat(70), "]".repeat(70))).contains("nested"));
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(refusal(&bomb).contains("aliases expand"));
}

#[test]
fn names_the_line_but_not_its_text() {
    for broken in [
        "\"hunter2",
        "*hunter2",
        "hunter2: x",
        "\"\\hunter2\"",
        "!h!unter2 x",
        "@hunter2",
    ] {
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

proptest! {
    #![proptest_config(crate::seeded())]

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
