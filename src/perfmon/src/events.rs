//! Finding events in the tables, by the names that people write.

use crate::json::quoted;
use perfmon_abi::suggest;
use perfmon_abi::{Event, Group, Model, Refusal, Status};

/// The groups that have tables, in the order in which upstream lists them.
pub(crate) const TABLE_GROUPS: [Group; 4] = [Group::Arch, Group::Fixed, Group::Model, Group::Misc];

/// The model of a spec that names none: this CPU's if it has a table of its own, and otherwise, as
/// upstream has it, Skylake.
pub fn default_model() -> Model {
    perfmon_controller::host_model()
        .filter(|&model| model != Model::Intel)
        .unwrap_or(Model::Skylake)
}

/// The model called `name`; `None` for `default`.
pub fn find_model(name: &str) -> Result<Option<Model>, Refusal> {
    let name = name.trim();
    if name.is_empty() || name.eq_ignore_ascii_case("default") {
        return Ok(None);
    }
    Model::from_name(name).map(Some).ok_or_else(|| {
        let names: Vec<_> = Model::ALL.iter().map(|model| model.name()).collect();
        Refusal::new(Status::NOT_FOUND, format!("{} is not a model", quoted(name)))
            .fix(format!("use default or one of {}", names.join(", ")))
    })
}

/// `model`'s event `name` in `group`, under its present name or an earlier one. A refusal says
/// what may have been meant. [`Model::event`] goes the other way, from an id.
pub fn find_event(model: Model, group: Group, name: &str) -> Result<&'static Event, Refusal> {
    let name = name.trim();
    lookup(model, group, name).ok_or_else(|| {
        let elsewhere = Model::ALL.iter().find(|&&other| lookup(other, group, name).is_some());
        let meant =
            suggest::nearest(name, model.events().map(|event| event.name)).and_then(|name| {
                [group]
                    .iter()
                    .chain(&TABLE_GROUPS)
                    .find_map(|&group| model.event_named(group, name))
            });
        let fix = match (elsewhere, meant) {
            (Some(other), _) => format!("it is an event of the model {other}"),
            (None, Some(event)) => format!("did you mean {event}?"),
            (None, None) => "see cpuperf --list-events".to_owned(),
        };
        let cause = format!("{model} has no event {} in the group {group}", quoted(name));
        Refusal::new(Status::NOT_FOUND, cause).fix(fix)
    })
}

pub(crate) fn lookup(model: Model, group: Group, name: &str) -> Option<&'static Event> {
    let renamed = group == Group::Arch && name.eq_ignore_ascii_case("branches_retired");
    model.event_named(group, if renamed { "branch_instructions_retired" } else { name })
}

pub(crate) fn find_group(name: &str) -> Result<Group, Refusal> {
    Group::from_name(name.trim()).ok_or_else(|| {
        let names = [&TABLE_GROUPS.map(Group::name)[..], &[Group::Linux.name()]].concat();
        Refusal::new(Status::NOT_FOUND, format!("{} is not a group", quoted(name)))
            .fix(suggest::choices(name, &names))
    })
}
