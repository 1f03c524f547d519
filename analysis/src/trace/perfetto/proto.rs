//! The messages of `perfetto_trace.proto` that we write, with only the fields that we use.
//!
//! A `TrackEvent` has a type for each of its shapes, so that the millions of them test no absent
//! fields and allocate nothing.

use prost::Message;

/// A trace of one packet. Traces that follow each other in a file read as one.
#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct Trace<P: Message + Default> {
    #[prost(message, required, tag = "1")]
    pub(super) packet: P,
}

/// A `TracePacket` that holds a `TrackEvent`.
#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct EventPacket<E: Message + Default> {
    #[prost(uint64, required, tag = "8")]
    pub(super) timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub(super) sequence: u32,
    #[prost(message, required, tag = "11")]
    pub(super) event: E,
}

/// Any other `TracePacket`.
#[derive(Message)]
pub(super) struct Packet {
    #[prost(uint32, tag = "10")]
    pub(super) sequence: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub(super) sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    pub(super) track: Option<TrackDescriptor>,
}

/// One of `sequence_flags`: interned names start afresh.
pub(super) const STATE_CLEARED: u32 = 1;

/// The types of `TrackEvent`.
pub(super) const BEGIN: u32 = 1;
pub(super) const END: u32 = 2;
pub(super) const INSTANT: u32 = 3;
pub(super) const COUNTER: u32 = 4;

/// A `TrackEvent` that opens or closes a slice.
#[derive(Message)]
pub(super) struct Slice {
    #[prost(uint32, required, tag = "9")]
    pub(super) kind: u32,
    #[prost(uint64, tag = "10")]
    pub(super) name: u64,
    #[prost(uint64, required, tag = "11")]
    pub(super) track: u64,
}

/// A `TrackEvent` with annotations, at which an arrow may start or end.
#[derive(Message)]
pub(super) struct Annotated {
    #[prost(message, repeated, tag = "4")]
    pub(super) annotations: Vec<Annotation>,
    #[prost(uint32, required, tag = "9")]
    pub(super) kind: u32,
    #[prost(uint64, required, tag = "10")]
    pub(super) name: u64,
    #[prost(uint64, required, tag = "11")]
    pub(super) track: u64,
    #[prost(fixed64, optional, tag = "47")]
    pub(super) flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub(super) terminating_flow: Option<u64>,
}

/// A `TrackEvent` that gives a counter's value.
#[derive(Message)]
pub(super) struct Value {
    #[prost(uint32, required, tag = "9")]
    pub(super) kind: u32,
    #[prost(uint64, required, tag = "11")]
    pub(super) track: u64,
    #[prost(double, required, tag = "44")]
    pub(super) value: f64,
}

/// A `DebugAnnotation`.
#[derive(Clone, Copy, Message)]
pub(super) struct Annotation {
    #[prost(uint64, required, tag = "1")]
    pub(super) name: u64,
    #[prost(int64, required, tag = "4")]
    pub(super) value: i64,
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, repeated, tag = "2")]
    pub(super) event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "3")]
    pub(super) annotation_names: Vec<InternedName>,
}

#[derive(Message)]
pub(super) struct InternedName {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(string, required, tag = "2")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub(super) name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub(super) parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<()>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) pid: u64,
    #[prost(string, tag = "6")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) pid: u64,
    #[prost(uint64, tag = "2")]
    pub(super) tid: u64,
    #[prost(string, tag = "5")]
    pub(super) name: String,
}
