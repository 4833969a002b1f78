//! `cpuperf check`: validates and stages a spec, without running it.

use crate::connect::Connector;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::table::{separated, Align, Table};
use perfmon::{text, EventId, Group, Spec};
use serde::Serialize;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf check my.cpspec                   Would it run on its own model?
  cpuperf check --model goldmont my.cpspec  Would it run on another?")]
pub struct Args {
    /// The CPU model to stage it for: skylake, goldmont, intel or armv8 [default: the spec's]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// The .cpspec file
    spec: PathBuf,
}

#[derive(Serialize)]
struct Checked<'a> {
    config_name: &'a str,
    model_name: &'a str,
    mode: &'a str,
    events: Vec<CheckedEvent>,
    buffer_size_in_mb: u32,
    duration: u32,
    num_iterations: u32,
    output_path_prefix: &'a str,
    session_result_spec_path: &'a str,
}

#[derive(Serialize)]
struct CheckedEvent {
    name: String,
    /// `None` for an event of the group `linux` that this machine lacks.
    id: Option<u16>,
    rate: u32,
    flags: Vec<&'static str>,
    /// Why a run would not count it.
    #[serde(skip_serializing_if = "Option::is_none")]
    unsupported: Option<String>,
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let model = args.model.as_deref().map(perfmon::find_model).transpose()?.flatten();
    let mut spec = Spec::read(&args.spec, model).map_err(Failure::usage)?;
    spec.check().map_err(Failure::usage)?;
    spec.mark_unsupported();
    if spec.events.iter().any(|event| event.group == Group::Linux) {
        spec.check_linux(&mut *connector.connect()?).map_err(Failure::usage)?;
    }

    let checked = Checked::of(&spec);
    Output::stdout().print(|out| {
        if args.json {
            serde_json::to_writer(&mut *out, &checked)?;
            writeln!(out)
        } else {
            checked.write(out)
        }
    })?;
    Output::stderr().print(|out| spec.notes.iter().try_for_each(|note| out.note(note)))?;
    Ok(0)
}

impl<'a> Checked<'a> {
    fn of(spec: &'a Spec) -> Self {
        let events = spec.events.iter().map(|event| CheckedEvent {
            name: event.to_string(),
            id: event.id.map(|id| id.0),
            rate: event.rate,
            flags: event.flag_names(),
            unsupported: event.unsupported.clone(),
        });
        Self {
            config_name: &spec.config_name,
            model_name: spec.model.name(),
            mode: spec.mode().name(),
            events: events.collect(),
            buffer_size_in_mb: spec.buffer_size_in_mb,
            duration: spec.duration,
            num_iterations: spec.num_iterations,
            output_path_prefix: &spec.output_path_prefix,
            session_result_spec_path: &spec.session_result_spec_path,
        }
    }

    fn write(&self, out: &mut Output) -> io::Result<()> {
        let Self { model_name, mode, duration, num_iterations, .. } = self;
        let name = if self.config_name.is_empty() { "The spec" } else { self.config_name };
        let only_linux = self.events.iter().all(|event| event.name.starts_with("linux:"));
        let machine = if only_linux { "Linux" } else { model_name };
        writeln!(out, "{} is valid for {machine}.\n", text::for_terminal(name))?;

        let mut table = Table::new([Align::Left, Align::Right, Align::Right, Align::Left]);
        table.heading(["event", "id", "rate", "flags"]);
        for event in &self.events {
            let id = event.id.filter(|_| event.unsupported.is_none());
            let id = id.map_or("unsupported".into(), |id| EventId(id).to_string());
            table.row([event.name.clone(), id, separated(event.rate), event.flags.join(", ")]);
        }
        table.write(out)?;

        writeln!(out, "\nmode     {mode}, {num_iterations} iteration(s) of {duration} s")?;
        if self.output_path_prefix.is_empty() {
            return writeln!(out, "buffers  not saved");
        }
        let (prefix, size) = (text::for_terminal(self.output_path_prefix), self.buffer_size_in_mb);
        writeln!(out, "buffers  {prefix}.ITERATION.CPU.cpuperf, up to {size} MiB each")?;
        writeln!(out, "result   {}", text::for_terminal(self.session_result_spec_path))
    }
}
