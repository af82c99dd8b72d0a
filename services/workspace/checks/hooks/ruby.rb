# Ruby loads this before any program that the test command starts. It waits for RSpec or Minitest to be defined.
# It requires nothing, since a library that is loaded before Bundler can be of the wrong version.
module WakelineHook
  FOLDER = File.dirname(__FILE__)
  OURS = %r{(?:--require "|-r)?#{Regexp.escape(FOLDER)}/[\w./-]*"?}
  MESSAGE_CHARS = 2000
  CHOSEN = File.binread("#{FOLDER}/chosen.txt").force_encoding("UTF-8").split("\0")

  def self.remove_hook_variables
    [ENV, *(defined?(::Bundler::ORIGINAL_ENV) ? [::Bundler::ORIGINAL_ENV] : [])].reject(&:frozen?).each do |environ|
      environ.to_h.select { |_, value| value.valid_encoding? && value.include?(FOLDER) }.each do |name, value|
        others = value.gsub(/#{OURS}[: ]|[: ]?#{OURS}/, "")
        others.empty? ? environ.delete(name) : environ[name] = others
      end
    end
  end

  # Until it is closed, it says that the runner stopped early.
  class Report
    class << self
      # A runner that a test starts in the same process is left alone.
      attr_accessor :any_open
    end

    def initialize
      @path = "#{FOLDER}/reports/#{Process.clock_gettime(Process::CLOCK_REALTIME, :nanosecond)}-#{Process.pid}.json"
      close([], true)
      Report.any_open = true
    end

    def close(tests, stopped)
      Report.any_open = false
      rows = tests.map { |name, status, error| %([#{quoted(name)}, "#{status}", #{quoted(message_of(error))}]) }
      File.binwrite(@path, %({"tests": [#{rows.join(", ")}], "stopped": #{stopped ? true : false}}))
    end

    private

    def message_of(error)
      error ? "#{error.class}: #{error.message}"[0, MESSAGE_CHARS] : ""
    rescue StandardError
      ""
    end

    def quoted(text)
      %("#{text.dup.force_encoding("UTF-8").scrub.gsub(/["\\\x00-\x1f]/) { |sign| format("\\u%04x", sign.ord) }}")
    end
  end

  module RSpecRunner
    STATUSES = { passed: "passed", failed: "failed" }.freeze

    def run(*)
      WakelineHook.remove_hook_variables
      @wakeline_report = Report.new unless Report.any_open
      super
    end

    def run_specs(*)
      return super unless @wakeline_report

      world, reporter = ::RSpec.world, ::RSpec.configuration.reporter
      groups = world.example_groups.flat_map(&:descendants)
      names = groups.flat_map(&:examples).to_h { |example| [example, wakeline_name(example)] }
      wanted = CHOSEN.map { |name| "/#{name}" }
      groups.each { |group| group.filtered_examples.select! { |each| names[each].end_with?(*wanted) } } if wanted.any?
      expected = groups.sum { |group| group.filtered_examples.size }
      code = super
      ran = names.keys & reporter.examples
      tests = ran.map do |example|
        result = example.execution_result
        [names[example], STATUSES.fetch(result.status, "skipped"), result.exception]
      end
      @wakeline_report.close(tests, ran.size < expected || world.wants_to_quit)
      code
    end

    private

    # An example with no description gets one only as it runs, and an object's address differs on each run.
    def wakeline_name(example)
      own = example.metadata[:description_args].empty? ? "example #{example.metadata[:scoped_id]}" : example.metadata[:description]
      titles = [*example.example_group.parent_groups.reverse.map(&:description), own].map { |title| title.to_s.b }
      file = File.expand_path(example.metadata[:rerun_file_path] || example.file_path)
      [file.b, *titles].join(" > ").gsub(/0x\h{8,}/, "0x").force_encoding("UTF-8").scrub
    end
  end

  module MinitestModule
    def autorun(*)
      WakelineHook.remove_hook_variables
      super
    end

    def init_plugins(options)
      WakelineHook.remove_hook_variables
      super
      return if Report.any_open

      reporter << MinitestModule.reporter
      wanted = ::Minitest::Runnable.runnables.flat_map do |suite|
        suite.instance_methods.map { |method| "#{suite}##{method}" } & CHOSEN
      end if CHOSEN.any?
      return if wanted.nil? || wanted.empty? || options[:filter] || options[:include]

      options[:filter] = options[:include] = /\A#{Regexp.union(wanted)}\z/
    end

    def self.reporter
      report, tests = Report.new, []
      listener = ::Minitest::AbstractReporter.new
      listener.define_singleton_method(:record) do |result|
        status = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
        tests << ["#{result.respond_to?(:klass) ? result.klass : result.class}##{result.name}", status, result.failure]
      end
      listener.define_singleton_method(:report) { report.close(tests.sort_by(&:first), false) }
      listener
    end
  end

  name_of = Module.instance_method(:name)
  awaited = {
    "RSpec::Core::Runner" => ->(runner) { runner.prepend(RSpecRunner) },
    "Minitest" => ->(minitest) { minitest.singleton_class.prepend(MinitestModule) if minitest.respond_to?(:init_plugins) }
  }
  TracePoint.new(:end) do |trace|
    name = name_of.bind(trace.self).call
    awaited.delete(name) if awaited[name]&.call(trace.self)
  end.enable
end
