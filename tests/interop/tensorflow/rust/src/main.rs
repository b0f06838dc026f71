//! Prints the time and the bytes of each AllocationRecord in a TFRecord file.
use prost::Message;
use tfrecord::{protobuf::AllocationRecord, BytesIter, RecordReaderConfig};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: print-records FILE")?;
    for bytes in BytesIter::open(path, RecordReaderConfig { check_integrity: true })? {
        let record = AllocationRecord::decode(bytes?.as_slice())?;
        println!("{} {}", record.alloc_micros, record.alloc_bytes);
    }
    Ok(())
}
