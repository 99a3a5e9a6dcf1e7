//! The `process_*` metrics, under the names that Prometheus' own clients give them.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

/// Asks the operating system at each scrape, and leaves out what that does not tell.
#[derive(Debug)]
pub(super) struct ProcessMetrics;

impl Collector for ProcessMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let process = metrics_process::collector::collect();
        if let Some(seconds) = process.cpu_seconds_total {
            let (name, help) = ("process_cpu_seconds", "CPU time used, in user and kernel mode");
            let series = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            ConstCounter::new(seconds).encode(series)?;
        }
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Memory held in RAM", process.resident_memory_bytes),
            ("process_virtual_memory_bytes", "Address space in use", process.virtual_memory_bytes),
            ("process_open_fds", "File descriptors in use", process.open_fds),
            ("process_max_fds", "The limit on file descriptors", process.max_fds),
            ("process_threads", "Threads of the operating system", process.threads),
            ("process_start_time_seconds", "The start, in Unix time", process.start_time_seconds),
        ] {
            if let Some(value) = value {
                let series = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
                ConstGauge::new(value).encode(series)?;
            }
        }
        Ok(())
    }
}
