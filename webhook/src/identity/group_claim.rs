//! The claim `keystone_groups`, which names each group's domain only once if there are many.
//!
//! A token has every group a second time in `groups`, and nginx allows a header 8 KiB.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shared::{HeapBytes, Shared};

/// A token with a longer list could pass 8 KiB.
const MAX_LIST_BYTES: usize = 2 << 10;
const ENTRY_BYTES: usize = r#"{"name":"","domain_id":""},"#.len();

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupName {
    pub name: Box<str>,
    pub domain_id: Box<str>,
}

impl HeapBytes for GroupName {
    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes() + self.domain_id.heap_bytes()
    }
}

/// Every release's webhook reads the list, so that stays wherever it fits.
pub fn serialize<S: Serializer>(groups: &[GroupName], serializer: S) -> Result<S::Ok, S::Error> {
    let bytes = groups.iter().map(|it| ENTRY_BYTES + it.name.len() + it.domain_id.len());
    if bytes.sum::<usize>() <= MAX_LIST_BYTES {
        return groups.serialize(serializer);
    }
    let mut by_domain = BTreeMap::<_, Vec<_>>::new();
    for group in groups {
        by_domain.entry(&group.domain_id).or_default().push(&group.name);
    }
    by_domain.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Shared<[GroupName]>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Claim {
        List(Vec<GroupName>),
        ByDomain(BTreeMap<Box<str>, Vec<Box<str>>>),
    }
    let in_domain = |(domain_id, names): (Box<str>, Vec<_>)| {
        names.into_iter().map(move |name| GroupName { name, domain_id: domain_id.clone() })
    };
    Ok(Shared::unpooled(match Claim::deserialize(deserializer)? {
        Claim::List(groups) => groups.into(),
        Claim::ByDomain(domains) => domains.into_iter().flat_map(in_domain).collect(),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn every_group_is_read_back_and_a_short_list_stays_one(
            pairs in btree_set(("[a-c/\"é]{1,21}", "default|d1|d2"), 0..100),
        ) {
            let group = |(name, domain_id): (String, String)| GroupName { name: name.into(), domain_id: domain_id.into() };
            let groups = Vec::from_iter(pairs.into_iter().map(group));
            let claim = serialize(&groups, serde_json::value::Serializer).unwrap();
            prop_assert!(groups.len() > 25 || claim == serde_json::json!(groups));
            let read = deserialize(claim).unwrap();
            let mut read = Vec::from_iter(read.iter());
            read.sort();
            prop_assert!(read.into_iter().eq(&groups));
        }
    }
}
