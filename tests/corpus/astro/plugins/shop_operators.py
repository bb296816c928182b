from datetime import timedelta

from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import BaseOperator
from include.helpers.loading import load


class LoadThenWait(BaseOperator):
    def execute(self, context):
        load([1], replace=False)
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="resume")

    def resume(self, context, event=None):
        pass
