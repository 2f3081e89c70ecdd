//! Requests about the traces among a workspace's profiles.

use bolt_web_core::Hex;
use bolt_web_core::trace::{
    BarDetail, Chart, ChartBars, ChartQuery, ChartTrack, TimeQuery, TimedRows, TraceFormat, TraceReport, TraceSummary,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Bytes, Replies, Reply, Report, replies};

#[wasm_bindgen]
impl Report {
    #[wasm_bindgen(js_name = traceSummary)]
    pub fn trace_summary(&self) -> Reply<TraceSummary> {
        Ok(self.trace()?.summary().into_ts()?)
    }

    #[wasm_bindgen(js_name = timedFunctions)]
    pub fn timed_functions(&self, query: Ts<TimeQuery>, start: usize, count: usize) -> Reply<TimedRows> {
        Ok(self.trace()?.functions(&query.to_rust()?, start, count).into_ts()?)
    }

    /// Empty without a trace.
    #[wasm_bindgen(js_name = tracedAddresses)]
    pub fn traced_addresses(&self) -> Replies<Hex> {
        replies(self.report()?.trace().map(|trace| trace.traced_addresses()).unwrap_or_default())
    }

    #[wasm_bindgen(js_name = chartTracks)]
    pub fn chart_tracks(&self, chart: Ts<Chart>) -> Replies<ChartTrack> {
        replies(self.charts()?.tracks(chart.to_rust()?)?)
    }

    #[wasm_bindgen(js_name = chartBars)]
    pub fn chart_bars(&self, chart: Ts<Chart>, query: Ts<ChartQuery>) -> Reply<ChartBars> {
        Ok(self.charts()?.bars(chart.to_rust()?, &query.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = chartBar)]
    pub fn chart_bar(&self, chart: Ts<Chart>, track: usize, span: usize) -> Reply<BarDetail> {
        Ok(self.charts()?.bar(chart.to_rust()?, track, span)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = longestBar)]
    pub fn longest_bar(&self, id: usize) -> Result<Option<Ts<BarDetail>>, JsError> {
        Ok(self.trace()?.longest_bar(id)?.map(|bar| bar.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = exportTrace)]
    pub fn export_trace(&self, format: Ts<TraceFormat>) -> Result<Bytes, JsError> {
        let mut out = Vec::new();
        match self.module {
            Some(_) => self.trace()?.exporter(format.to_rust()?)?(&mut out)?,
            None => self.all.whole.trace_exporter(format.to_rust()?)?(&mut out)?,
        }
        Ok(Bytes(out))
    }
}

impl Report {
    fn trace(&self) -> Result<TraceReport<'_>, JsError> {
        Ok(self.report()?.trace()?)
    }

    fn charts(&self) -> Result<TraceReport<'_>, JsError> {
        self.all.whole.charts().filter(|_| self.module.is_none()).map_or_else(|| self.trace(), Ok)
    }
}
