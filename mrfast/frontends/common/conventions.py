"""The job-wide behavior that mrjob and Streaming have in common with Hadoop."""

from mrfast.planner.logical_plan import Conventions


class HadoopConventions(Conventions):
    accepts_empty_input = True
    infers_output_format = False
    validates_text_output = False
    is_main_module_the_job = True
